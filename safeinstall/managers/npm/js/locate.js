'use strict'
// Preloaded into whatever a version manager's `npm` starts, to learn which node and npm it chose.
// Prints them as a last line of JSON, and ends the process before npm runs.
const fs = require('node:fs')
const path = require('node:path')
const { patchModule } = require('./patch.js')

patchModule('lib/cli.js', (_exports, { filename }) => {
  const root = path.resolve(filename, '../..')
  // The version manager may be a Node program too, with a lib/cli.js of its own.
  if (fs.existsSync(path.join(root, 'bin/npm-cli.js'))) {
    const choice = { node: process.execPath, root, env: process.env }
    fs.writeSync(1, `\n${JSON.stringify(choice)}\n`)
    process.exit(0)
  }
})
