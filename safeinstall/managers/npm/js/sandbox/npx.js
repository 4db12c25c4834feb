'use strict'
// Makes `exec`, npx and `create` install and do no more. npm on the host has worked out what is missing, and
// later runs the program.
const { patchFunction } = require('../patch.js')
const { job, requireFromNpm } = require('./job.js')

const target = job.npxTarget

patchFunction('libnpmexec/lib/index.js', async (_original, { packages, args, call, ...npmOptions }) => {
  const Arborist = requireFromNpm('@npmcli/arborist')
  const options = { ...npmOptions, ...target.options, path: target.path }
  await new Arborist(options).reify({ ...options, save: true, add: target.add })
})
