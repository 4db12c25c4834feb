'use strict'
// Has npm link global bins and man pages in a stand-in, since a global prefix's `bin` may be /usr/bin.
const path = require('node:path')
const { patchFunction } = require('../patch.js')
const { job } = require('./job.js')

patchFunction('bin-links/lib/bin-target.js', (original, options) => {
  const folder = original(options)
  if (folder === path.join(job.globalPrefix, 'bin')) {
    return path.join(job.linkPrefix, 'bin')
  }
  return folder
})

patchFunction('bin-links/lib/man-target.js', (original, options) => {
  const folder = original(options)
  if (folder) { // Only a global package has one.
    return path.join(job.linkPrefix, 'share/man')
  }
  return folder
})
