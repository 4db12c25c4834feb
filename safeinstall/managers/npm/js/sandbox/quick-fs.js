'use strict'
// npm makes several small file calls for each file that it unpacks, and each one's trip through Node's thread
// pool costs more than the call. Here they are made at once. Results and errors stay the same.
const fs = require('node:fs')
const { wrap } = require('../patch.js')
const { withoutStacks } = require('./stacks.js')

const CALLS = [
  'open', 'close', 'write', 'writev', 'stat', 'lstat', 'futimes', 'fchown', 'fchmod', 'chmod', 'mkdir', 'unlink',
]
// With these, from `fs.promises`, npm reads the installed tree.
const PROMISED_CALLS = ['stat', 'lstat', 'readdir', 'readlink']

// Makes the call `fs[name](...args)` with its synchronous twin, and calls back on the next tick.
function callAtOnce (name, original, args) {
  const callback = args.at(-1)
  if (typeof callback !== 'function') {
    return original(...args)
  }
  let result
  try {
    result = withoutStacks(() => fs[`${name}Sync`](...args.slice(0, -1)))
  } catch (error) {
    if (!error.syscall) {
      return original(...args) // The arguments are wrong, which Node reports in its own way.
    }
    return process.nextTick(callback, error)
  }
  if (name.startsWith('write')) {
    const data = args[1]
    return process.nextTick(callback, null, result, data)
  }
  return process.nextTick(callback, null, result)
}

for (const name of CALLS) {
  wrap(fs, name, (original, ...args) => callAtOnce(name, original, args))
}

for (const name of PROMISED_CALLS) {
  wrap(fs.promises, name, async (_original, ...args) => withoutStacks(() => fs[`${name}Sync`](...args)))
}

module.exports = { CALLS }
