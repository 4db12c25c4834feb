'use strict'
// The patches for npm inside its sandbox, which start.js loads. npm still decides what to fetch and which scripts
// to run, in which order and with what environment. These make it ask the broker at each of those points.
const fs = require('node:fs')
const { EXIT_ERROR, exitQuietly } = require('./exit.js')
const { job } = require('./sandbox/job.js')

require('./sandbox/quick-fs.js') // First, since it replaces calls of `fs` that later files wrap.
require('./sandbox/direct-files.js')
require('./sandbox/late-load.js')
require('./sandbox/hard-links.js')
require('./sandbox/settings.js')
require('./sandbox/addresses.js')
require('./sandbox/command.js')
require('./sandbox/tree.js')
require('./sandbox/sources.js')
require('./sandbox/own-manifest.js')
require('./sandbox/scripts.js')
require('./sandbox/programs.js')
require('./sandbox/quick-index.js')
require('./sandbox/cache.js')
require('./sandbox/write-errors.js')
require('./sandbox/sketch.js')
require('./sandbox/undecided.js')

// The modules of npm that bring in every patched file. Any install loads them anyway.
const entries = ['@npmcli/arborist', 'pacote']

if (job.npxTarget) {
  require('./sandbox/npx.js')
  entries.push('./lib/commands/exec.js')
}
if (job.isNested) {
  require('./sandbox/nested.js')
}
if (job.linkPrefix) {
  require('./sandbox/global-links.js')
}

// Names the missing patches, one to a line, and ends npm. That the broker was never greeted tells safeinstall
// that this exit code is ours.
function refuseNpm (missing) {
  fs.writeSync(1, `${missing.join('\n')}\n`)
  exitQuietly(EXIT_ERROR)
}

module.exports = { entries, refuseNpm }
