'use strict'
// The guard's two ways to call safeinstall: with a question, or with an install to carry out.
// Either way, npm ends if safeinstall fails.
const { spawn, spawnSync } = require('node:child_process')
const { once } = require('node:events')
const os = require('node:os')
const { EXIT_ERROR, exitQuietly } = require('../exit.js')
const { job, userEnv, requireFromNpm, current } = require('./job.js')

const ENDING_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP']

const [python, ...prefix] = job.safeinstall

// Returns safeinstall's answer to a question.
function ask (op, question) {
  const input = JSON.stringify({ op, manager: 'npm', command: commandName(), ...question })
  const options = { env: userEnv, input, stdio: ['pipe', 'pipe', 'inherit'] }
  const { status, stdout } = spawnSync(python, [...prefix, '--ask'], options)
  if (status !== 0) {
    exitQuietly(status ?? EXIT_ERROR) // safeinstall has said why.
  }
  return JSON.parse(stdout)
}

// Has safeinstall report an error, and ends npm.
function refuse (cause, remedy) {
  ask('refuse', { cause, remedy })
  exitQuietly(EXIT_ERROR)
}

// Refuses a step that belongs in the sandbox. `action` completes "npm would ...".
function refuseOnHost (action, remedy) {
  refuse(`\`npm ${current.command}\` would ${action} outside the sandbox.`, remedy)
}

// Returns the command to name in a report. Until npm has read its command line, only a program's is known.
function commandName () {
  if (current.command) {
    return current.command
  }
  return job.program ? 'exec' : ''
}

// Runs `safeinstall ARGS...` with extra variables, while npm's spinner is paused. `afterFailure` is printed if it fails.
function runSafeinstall (args, { variables = {}, afterFailure = '' } = {}) {
  const { input } = requireFromNpm('proc-log')
  return input.start(() => runToEnd(args, variables, afterFailure))
}

async function runToEnd (args, variables, afterFailure) {
  const child = spawn(python, [...prefix, ...args], { env: { ...userEnv, ...variables }, stdio: 'inherit' })

  // We outlive the install, so that it has tidied up when the prompt returns.
  function relay (signal) {
    if (signal !== 'SIGINT') { // A terminal sends it that one itself.
      child.kill(signal)
    }
  }

  for (const signal of ENDING_SIGNALS) {
    process.on(signal, relay)
  }
  const [code, killedBy] = await once(child, 'exit')
  for (const signal of ENDING_SIGNALS) {
    process.off(signal, relay)
  }
  if (code !== 0) {
    process.stderr.write(afterFailure)
    process.exit(code ?? 128 + os.constants.signals[killedBy])
  }
}

module.exports = { ask, refuse, refuseOnHost, runSafeinstall }
