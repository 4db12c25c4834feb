'use strict'
// Sends every lifecycle script to the broker, and lets npm start no program but git and itself.
const childProcess = require('node:child_process')
const { EventEmitter } = require('node:events')
const { inTurn } = require('./overlap.js')
const { onLoad, wrap } = require('./patch.js')

module.exports = (ask, job) => {
  const runScript = (command, args, options, extra) => {
    const { cwd, stdio, stdioString = true } = options
    const defined = Object.entries(options.env).filter(([, value]) => value !== undefined)
    const env = Object.fromEntries(defined.map(([name, value]) => [name, String(value)]))
    const foreground = stdio === 'inherit'
    const child = Object.assign(new EventEmitter(), { kill: () => {} })
    const request = { cwd, env, event: extra.event, command: [command, ...args].join(' ') }
    const finished = inTurn(cwd, () => ask('script', request)).then(({ code, signal, stdout, stderr }) => {
      if (foreground) {
        process.stdout.write(stdout)
        process.stderr.write(stderr)
      }
      const captured = (text) => foreground ? null : stdioString ? text.trim() : Buffer.from(text)
      const result = {
        cmd: job.shell, args: ['-c', command], code, signal, stdout: captured(stdout), stderr: captured(stderr), ...extra,
      }
      if (code || signal) {
        throw Object.assign(new Error('command failed'), result)
      }
      return result
    }).finally(() => child.emit('exit'))
    return Object.assign(finished, { process: child })
  }

  onLoad('@npmcli/promise-spawn/lib/index.js', (spawn) => Object.assign(
    (command, args, options = {}, extra = {}) =>
      options.shell ? runScript(command, args, options, extra) : spawn(command, args, options, extra),
    spawn
  ))

  // Every way to start a process in Node, the synchronous ones aside, ends in this method.
  wrap(childProcess.ChildProcess.prototype, 'spawn', (original, options) => {
    const { file, args } = options
    const isNpm = file === process.execPath && args[1] === job.cli
    if (!isNpm && file !== 'git' && !file.endsWith('/git')) {
      ask('stray', { program: file }).catch(() => {})
      throw new Error(`safeinstall does not let npm start ${file}`)
    }
    // The nested npm that prepares a git dependency gets this hook too, whatever the checkout's .npmrc says.
    const envPairs = options.envPairs.filter((pair) => !pair.startsWith('NODE_OPTIONS='))
    return original({ ...options, envPairs, args: isNpm ? [args[0], '--require', job.hook, ...args.slice(1)] : args })
  })
}
