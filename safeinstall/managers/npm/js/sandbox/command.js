'use strict'
// Greets the broker before npm's command begins. The answer comes once the stage has been filled.
const { workspacesOf } = require('../manifests.js')
const { patchModule, wrap } = require('../patch.js')
const { ask } = require('./broker.js')
const { job, requireFromNpm } = require('./job.js')

patchModule('lib/npm.js', (Npm) => {
  wrap(Npm.prototype, 'exec', async (original, command, args) => {
    if (command === 'test') {
      return // The second half of `install-test` runs on the host, after the commit.
    }
    let workspaces = []
    if (job.monorepo) {
      workspaces = await workspacesOf(requireFromNpm, job.monorepo)
    }
    await ask('ready', { workspaces })
    return original(command, args)
  })
})
