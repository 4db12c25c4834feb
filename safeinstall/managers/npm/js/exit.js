'use strict'

const EXIT_ERROR = 69 // As in errors.py.

// Ends the process without npm's exit handler, which would add a complaint of its own to safeinstall's.
function exitQuietly (code) {
  process.removeAllListeners('exit')
  process.exit(code)
}

module.exports = { EXIT_ERROR, exitQuietly }
