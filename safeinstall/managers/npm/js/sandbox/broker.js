'use strict'
// The hook's line to the broker: one connection for each question, and a line of JSON each way.
const { exchange } = require('../exchange.js')
const { job } = require('./job.js')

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

// Tells the broker of something that ends the install, so there is no answer to wait for.
function reportFailure (op, request) {
  ask(op, request).catch(() => {})
}

function refusal (message) {
  const error = new Error(message)
  error.code = 'ESAFEINSTALL'
  return error
}

module.exports = { ask, reportFailure }
