'use strict'
// Preloaded into each Node of a script that has another npm on its PATH, as semantic-release puts one there.
// It gives that npm the patches that the user's own has.
const fs = require('node:fs')

function isNpm (main) {
  return fs.existsSync(main) && /\/npm\/bin\/np[mx]-cli\.js$/.test(fs.realpathSync(main))
}

if (isNpm(process.argv[1] ?? '')) {
  require('../in-script.js')
}
