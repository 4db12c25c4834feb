'use strict'
// For each file that it unpacks, tar tries to make every folder on the way, and then checks that what is there is no
// link. Under the landlock backend each of those calls is a trip to the supervisor. Here a folder that was just seen
// is not asked about again, until the event loop turns or tar moves or removes a folder.
const fs = require('node:fs')
const { errno } = require('node:os').constants
const { wrap } = require('../patch.js')
const { withoutStacks } = require('./stacks.js')

const folders = new Map() // By path, the status of each.

function remember (path, status) {
  if (folders.size === 0) {
    setImmediate(() => folders.clear()).unref()
  }
  folders.set(path, status)
}

for (const name of ['lstat', 'stat']) {
  wrap(fs, name, (original, path, callback, ...rest) => {
    if (typeof callback !== 'function') {
      return original(path, callback, ...rest) // It has options.
    }
    if (folders.has(path)) {
      return process.nextTick(callback, null, folders.get(path))
    }
    return original(path, (error, status) => {
      if (name === 'lstat' && status?.isDirectory()) {
        remember(path, status)
      }
      callback(error, status)
    })
  })
}

wrap(fs, 'mkdir', (original, path, mode, callback) => {
  if (typeof mode !== 'number' || !folders.has(path)) {
    return original(path, mode, ...(callback ? [callback] : []))
  }
  const error = withoutStacks(() => new Error(`EEXIST: file already exists, mkdir '${path}'`))
  return process.nextTick(callback, Object.assign(error, { errno: -errno.EEXIST, code: 'EEXIST', syscall: 'mkdir', path }))
})

for (const name of ['rename', 'rm', 'rmdir']) {
  wrap(fs, name, (original, ...args) => {
    const callback = args.pop()
    return original(...args, (error) => {
      folders.clear()
      callback(error)
    })
  })
}
