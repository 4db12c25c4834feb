'use strict'
// The hook's line to the broker: one connection for each question, and a line of JSON each way.
const { exchange } = require('../exchange.js')
const { EXIT_ERROR, exitQuietly } = require('../exit.js')
const { job } = require('./job.js')

const REFUSED = 'ESAFEINSTALL'

// Resolves to the broker's answer, or rejects if it refuses.
async function ask (op, request) {
  const reply = await exchange(job.port, `${JSON.stringify({ op, ...request })}\n`)
  if (!reply.endsWith('\n')) {
    throw refusal('safeinstall ended the install')
  }
  const answer = JSON.parse(reply)
  if (answer.refused) {
    throw refusal(answer.refused)
  }
  return answer
}

// Tells the broker of something that ends the install. If it cannot be told, npm ends here, or the install could pass.
async function reportFailure (op, request) {
  try {
    await ask(op, request)
  } catch (error) {
    if (error.code !== REFUSED) {
      exitQuietly(EXIT_ERROR)
    }
  }
}

function refusal (message) {
  const error = new Error(message)
  error.code = REFUSED
  return error
}

module.exports = { ask, reportFailure }
