'use strict'
// `node start.js PRELOAD MAIN ARGS...` is `node --require PRELOAD MAIN ARGS...`, except that a damaged
// package.json in the working folder does not stop Node before npm can say what is wrong with it.
const [, preload] = process.argv.splice(1, 2)
require(`./${preload}`)
require('node:module').runMain()
