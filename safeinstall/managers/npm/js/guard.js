'use strict'
// The patches for npm on the host, which start.js loads for commands that only sometimes install. npm behaves as
// ever until it would install something or run a dependency's code: that step is handed to safeinstall, or refused.
const { refuse } = require('./host/callbacks.js')
const { job, npmRoot } = require('./host/job.js')

require('./host/command.js')
require('./host/installs.js')
require('./host/path.js')
require('./host/scripts.js')

if (job.program) {
  require('./host/npx-folder.js')
  require('./host/policy.js')
}

// The modules of npm that bring in every patched file.
const entries = ['@npmcli/arborist', 'pacote', './lib/commands/exec.js', './lib/commands/init.js']

// Has safeinstall name the missing patches, and ends npm.
function refuseNpm (missing) {
  refuse(
    `The npm in ${npmRoot} is not built as safeinstall expects, so it cannot be gated. ` +
      `These could not be patched: ${missing.join(', ')}.`,
    'Reinstall npm, switch to another version of it, or upgrade safeinstall.'
  )
}

module.exports = { entries, refuseNpm }
