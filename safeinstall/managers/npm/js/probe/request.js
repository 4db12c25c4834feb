'use strict'
// What safeinstall asks the probe. It comes on stdin, which keeps tokens given as flags out of one more process list.
//
//   npm        npm's folder
//   args       its command line
//   npxTarget  for npx, {path, add}: the folder to fill and the specs to add to it; otherwise null
//   distrust   whether to take only harmless settings from the project's .npmrc
//   readingFor for another package manager, {harmless, fills_variables}: see `OtherReader` in probe.py; otherwise null
const fs = require('node:fs')
const { requireFrom } = require('../npm-modules.js')

const request = JSON.parse(fs.readFileSync(0, 'utf8'))

module.exports = { request, requireFromNpm: requireFrom(request.npm) }
