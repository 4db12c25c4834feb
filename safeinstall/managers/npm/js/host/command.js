'use strict'
// Notes which command npm runs, and keeps those that always install from starting on the host.
const { patchModule, wrap } = require('../patch.js')
const { refuseOnHost } = require('./callbacks.js')
const { job, current } = require('./job.js')

// One command may call `exec` again to run another, as `install-test` does.
patchModule('lib/npm.js', (Npm, npmModule) => {
  const { deref: fullName } = npmModule.require('./utils/cmd-list.js')
  wrap(Npm.prototype, 'exec', function (original, word, args) {
    const command = fullName(word)
    current.config = this.config
    current.command ??= command
    if (job.installed) {
      if (command === 'install' || command === 'ci') {
        return // The first half of `install-test` has been through the sandbox already.
      }
    } else if (job.installing.includes(command) && !this.config.get('usage')) {
      refuseOnHost('install packages', 'Please report this.')
    }
    return original(word, args)
  })
})
