'use strict'
// Works out the folder of npx's cache that a command will use. npm does so only after it has chosen the versions.
const { createHash } = require('node:crypto')
const path = require('node:path')
const { patchFunction } = require('../patch.js')
const { current } = require('./job.js')

patchFunction('libnpmexec/lib/index.js', (original, options) => {
  const { packages = [], args = [], npxCache } = options
  const specs = packages.length > 0 ? [...packages] : args.slice(0, 1)
  specs.sort((one, other) => one.localeCompare(other, 'en'))
  const name = createHash('sha512').update(specs.join('\n')).digest('hex').slice(0, 16)
  current.npxFolder = path.resolve(npxCache, name)
  return original(options)
})
