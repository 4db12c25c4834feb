'use strict'
// Fails the install when npm cannot write a package's file. npm itself only warns, and goes on to report success.
const { reportFailure } = require('./broker.js')

// The warning carries the error's code only as the first word of its message.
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

process.on('log', onLog)
