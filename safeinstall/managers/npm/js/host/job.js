'use strict'
// What the guard knows about this run of npm. safeinstall has told it the job:
//
//   safeinstall  the start of a command line that runs safeinstall with the user's options
//   installing   the commands that always install, and so should never get here
//   program      whether the command may fetch a program and run it, as npx does
//   installed    whether this is the second half of `install-test`
//   shims        a folder with safeinstall's shims, and nothing else, if the user has them on PATH
const path = require('node:path')
const { requireFrom } = require('../npm-modules.js')

const job = JSON.parse(process.env.SAFEINSTALL_GUARD)
delete process.env.SAFEINSTALL_GUARD

const userEnv = { ...process.env } // As it is before npm adds its settings.
const npmRoot = path.resolve(process.argv[1], '../..')

// command.js fills this in once npm has read its command line.
const current = {
  command: null, // The full name of the command that the user gave.
  config: null, // npm's settings.
  npxFolder: null, // Where npx keeps the packages that it was asked for. From npx-folder.js.
  passedOver: [], // Each choice that the cooldown has changed, as {name, version, passedOver}. From policy.js.
}

module.exports = { job, userEnv, npmRoot, requireFromNpm: requireFrom(npmRoot), current }
