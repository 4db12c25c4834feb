'use strict'
// An error costs far more to make than most calls do, because of its stack. npm makes thousands only to catch them.
const { tuneModule } = require('../patch.js')

function withoutStacks (action) {
  const limit = Error.stackTraceLimit
  Error.stackTraceLimit = 0
  try {
    return action()
  } finally {
    Error.stackTraceLimit = limit
  }
}

// Every version range in the tree is tried as an address here.
tuneModule('hosted-git-info/lib/parse-url.js', (parse) => (...args) => withoutStacks(() => parse(...args)))

module.exports = { withoutStacks }
