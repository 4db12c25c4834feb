'use strict'
// Fails the install when npm cannot write a file. npm itself may only warn, or leave out an optional package, and go
// on to report success.
const fs = require('node:fs')
const { wrap } = require('../patch.js')
const { reportFailure } = require('./broker.js')

// A warning carries the error's code only as the first word of its message.
const STORAGE_ERROR = /^(ENOSPC|EDQUOT|EIO)\b/

function onLog (_level, topic, ...words) {
  if (topic !== 'tar') {
    return
  }
  const message = words.find((word) => STORAGE_ERROR.test(word))
  if (message) {
    process.off('log', onLog)
    reportFailure('unwritten', { message })
  }
}

// npm never hears of such an error. It would delete the file, and safeinstall could not tell which disk was full.
function writeOrReport (original, ...args) {
  const callback = args.at(-1)
  if (typeof callback !== 'function') {
    return original(...args)
  }
  return original(...args.slice(0, -1), (error, ...results) => {
    if (error && STORAGE_ERROR.test(error.code)) {
      reportFailure('unwritten', { message: error.message })
    } else {
      callback(error, ...results)
    }
  })
}

process.on('log', onLog)
wrap(fs, 'write', writeOrReport)
wrap(fs, 'writev', writeOrReport)
