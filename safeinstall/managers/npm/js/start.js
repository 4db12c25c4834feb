'use strict'
// `node start.js PRELOAD MAIN ARGS...` runs npm's MAIN file with the patches of PRELOAD, which is hook.js or
// guard.js. If one of them is not in place, npm is stopped before it has done anything.
//
// `node --require PRELOAD MAIN` would leave no moment for that check. It would also let a damaged package.json in
// the working folder stop Node before npm can say what is wrong with it.
const Module = require('node:module')
const path = require('node:path')
const { requireFrom } = require('./npm-modules.js')
const { findMissingPatches } = require('./patch.js')

const [, preload] = process.argv.splice(1, 2)
const main = process.argv[1]
const { entries, refuseNpm } = require(`./${preload}`)

// This takes npm as far as its first `await`, which comes before it reads its configuration. Nothing from here on
// may be asynchronous, or npm would carry on meanwhile. That rules out `Module.runMain`.
Module._load(main, null, true)

const requireFromNpm = requireFrom(path.resolve(main, '../..'))
const missing = findMissingPatches(requireFromNpm, entries)
if (missing.length > 0) {
  refuseNpm(missing)
}
