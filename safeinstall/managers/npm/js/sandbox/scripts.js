'use strict'
// Sends every lifecycle script to the broker, which runs it in a sandbox of its own.
const { EventEmitter } = require('node:events')
const { patchFunction } = require('../patch.js')
const { ask } = require('./broker.js')
const { releaseNewFolder } = require('./held-folders.js')
const { job } = require('./job.js')
const { inTurn } = require('./overlap.js')

// npm asks for a shell only to run a script. What else it may start is up to programs.js.
patchFunction('@npmcli/promise-spawn/lib/index.js', (original, command, args, options = {}, extra = {}) => {
  if (!options.shell) {
    return original(command, args, options, extra)
  }
  // npm expects the promise to carry the child process, which it passes signals to until it exits.
  const child = new EventEmitter()
  child.kill = () => {}
  const finished = runScript(command, args, options, extra).finally(() => child.emit('exit'))
  finished.process = child
  return finished
})

// Has the broker run a script, and resolves or rejects as promise-spawn would have.
async function runScript (command, args, options, extra) {
  releaseNewFolder() // A script can make links in it.
  const request = {
    cwd: options.cwd,
    env: asStrings(options.env),
    event: extra.event,
    command: [command, ...args].join(' '),
  }
  const { code, signal, stdout, stderr } = await inTurn(options.cwd, () => ask('script', request))
  const output = passOnOutput(stdout, stderr, options)
  const result = { cmd: job.shell, args: ['-c', command], code, signal, ...output, ...extra }
  if (code || signal) {
    throw Object.assign(new Error('command failed'), result)
  }
  return result
}

// Returns the variables as a child process would get them.
function asStrings (env) {
  const strings = {}
  for (const [name, value] of Object.entries(env)) {
    if (value !== undefined) {
      strings[name] = String(value)
    }
  }
  return strings
}

// Prints a foreground script's output. Returns any other's in the form that npm asked for.
function passOnOutput (stdout, stderr, { stdio, stdioString = true }) {
  if (stdio === 'inherit') {
    process.stdout.write(stdout)
    process.stderr.write(stderr)
    return { stdout: null, stderr: null }
  }
  if (stdioString) {
    return { stdout: stdout.trim(), stderr: stderr.trim() }
  }
  return { stdout: Buffer.from(stdout), stderr: Buffer.from(stderr) }
}
