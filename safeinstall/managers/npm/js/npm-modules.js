'use strict'
// We bring no libraries of our own: whatever we need, we load from the user's npm.
const Module = require('node:module')
const path = require('node:path')

// Returns a `require` that finds modules as a file at the top of that npm would.
function requireFrom (npmRoot) {
  return Module.createRequire(path.join(npmRoot, 'package.json'))
}

module.exports = { requireFrom }
