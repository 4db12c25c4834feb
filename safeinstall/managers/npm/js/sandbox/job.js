'use strict'
// What safeinstall has told the hook about this install:
//
//   port          where the broker listens, on the sandbox's loopback
//   npm, cli      npm's folder and its main file
//   shell         the user's script shell, for npm's error messages
//   pins          settings that nothing may override
//   caches        {user, shared}: the read-only caches
//   cutoff        a version published after this time may be too young; null if there is no cooldown
//   npxTarget     for npx, {path, add, options, picked}: the folder to fill, the specs to add to it and the choices
//                 that the cooldown has changed; otherwise null
//   isNested      whether one of the project's scripts asked for it
//   monorepo      the project's folder, if it has workspaces
//   globalPrefix  the real path of npm's global prefix
//   linkPrefix    the stand-in for that prefix's `bin` and `man`, if this install may link there
const { requireFrom } = require('../npm-modules.js')

const job = require('/run/safeinstall/job/job.json')

module.exports = { job, requireFromNpm: requireFrom(job.npm) }
