'use strict'
// Lets npm start no program but git and itself.
const { ChildProcess } = require('node:child_process')
const path = require('node:path')
const { wrap } = require('../patch.js')
const { reportFailure } = require('./broker.js')
const { job } = require('./job.js')

const START = path.join(__dirname, '../start.js')

// Before npm 12, the npm that prepares a git dependency inherits `--global`, and links the checkout in its place.
const IN_CHECKOUT = ['--global=false', '--location=project']

// Every way to start a process in Node, the synchronous ones aside, ends in this method.
wrap(ChildProcess.prototype, 'spawn', (original, options) => {
  const { file } = options
  const [program, ...args] = options.args
  const envPairs = options.envPairs.filter((pair) => !pair.startsWith('NODE_OPTIONS='))
  if (file === process.execPath && args[0] === job.cli) {
    // The nested npm that prepares a git dependency starts as this one did, whatever the checkout's .npmrc says.
    const hooked = [program, ...process.execArgv, START, 'hook.js', ...args, ...IN_CHECKOUT]
    return original({ ...options, envPairs: [...envPairs, 'SAFEINSTALL_IN_CHECKOUT=1'], args: hooked })
  }
  if (file === 'git' || file.endsWith('/git')) {
    return original({ ...options, envPairs })
  }
  reportFailure('stray', { program: file })
  throw new Error(`safeinstall does not let npm start ${file}`)
})
