'use strict'
// Preloaded into whatever a version manager's `npm` starts, to learn which node and npm it chose.
const fs = require('node:fs')
const path = require('node:path')

require('./patch.js').onLoad('lib/cli.js', (_, { filename }) => {
  const root = path.dirname(path.dirname(filename))
  if (fs.existsSync(path.join(root, 'bin/npm-cli.js'))) {
    fs.writeSync(1, `\n${JSON.stringify({ node: process.execPath, root, env: process.env })}\n`)
    process.exit(0)
  }
})
