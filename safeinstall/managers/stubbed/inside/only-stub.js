'use strict'
// Preloaded into a package manager that runs on Node. The stub starts in place of each program that it spawns.
// No script is started synchronously. Such a call finds only the stub on PATH, and as the shell.
const { ChildProcess } = require('node:child_process')
const { existsSync } = require('node:fs')
const os = require('node:os')

const STUB = '/run/safeinstall/stubs/stand-in'

// The stub starts with these. A project can choose the manager's variables for a script, and so could have the
// dynamic loader bring in its code. So they travel under other names.
const OWN_VARIABLES = Object.entries(process.env).map(([name, value]) => `${name}=${value}`)
const OFFERED = 'SAFEINSTALL_OFFERED_'

const spawn = ChildProcess.prototype.spawn
ChildProcess.prototype.spawn = function (options) {
  let [, ...args] = options.args
  if (options.file === 'git' && options.cwd && !existsSync(options.cwd)) {
    // Yarn 1 looks into a repository on this machine from its folder, which is not in the sandbox.
    args = ['-C', options.cwd, ...args]
    options = { ...options, cwd: '/' }
  }
  const envPairs = [...OWN_VARIABLES, ...options.envPairs.map((pair) => OFFERED + pair)]
  return spawn.call(this, { ...options, file: STUB, args: [STUB, options.file, ...args], envPairs })
}

process.execArgv = [] // Yarn hands these to its worker threads, which refuse some of them.

// The sandbox has only loopback, from which Yarn would conclude that the machine is offline.
os.networkInterfaces = () => ({ gateway: [{ family: 'IPv4', address: '192.0.2.1', internal: false }] })
