'use strict'
// Keeps the shims first on the PATH of whatever npm starts. npm puts the folders of packages' programs before them, and
// the global one often holds npm itself, so a scaffolder's `npm install` would go round the shim.
const path = require('node:path')
const { patchFunction } = require('../patch.js')
const { job } = require('./job.js')

patchFunction('@npmcli/run-script/lib/set-path.js', (original, ...args) => {
  const env = original(...args)
  if (job.shims) {
    env.PATH = job.shims + path.delimiter + env.PATH
  }
  return env
})
