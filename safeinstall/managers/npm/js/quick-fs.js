'use strict'
// npm makes several small file calls for each file that it unpacks, and each one's trip through Node's thread
// pool costs more than the call. Here they are made at once. Results and errors still arrive as they would.
const fs = require('node:fs')
const { wrap } = require('./patch.js')

const CALLS = ['open', 'close', 'write', 'writev', 'stat', 'lstat', 'futimes', 'fchown', 'fchmod', 'chmod', 'mkdir', 'unlink']

const atOnce = (name) => (original, ...args) => {
  const callback = args.at(-1)
  if (typeof callback !== 'function') {
    return original(...args)
  }
  let result
  try {
    result = fs[`${name}Sync`](...args.slice(0, -1))
  } catch (error) {
    return error.syscall ? process.nextTick(callback, error) : original(...args)
  }
  const written = name.startsWith('write') ? [args[1]] : []
  process.nextTick(callback, null, result, ...written)
}

for (const name of CALLS) {
  const original = fs[name]
  wrap(fs, name, atOnce(name))
  // `util.promisify` learns from these how to name a call's results.
  for (const symbol of Object.getOwnPropertySymbols(original)) {
    Object.defineProperty(fs[name], symbol, Object.getOwnPropertyDescriptor(original, symbol))
  }
}
