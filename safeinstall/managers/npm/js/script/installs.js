'use strict'
// Has safeinstall carry out `npm install` and its kin, and ends as that did.
const fs = require('node:fs')
const { tuneModule, wrap } = require('../patch.js')
const { askToInstall } = require('./gate.js')

// `install-test` and `install-ci-test` come here too, for their first half.
const INSTALLING = ['install', 'ci', 'update', 'uninstall', 'dedupe', 'prune', 'rebuild']

tuneModule('lib/npm.js', (Npm, npmModule) => {
  wrap(Npm.prototype, 'exec', async function (original, word, args = this.argv) {
    const command = npmModule.require('./utils/cmd-list.js').deref(word)
    if (!INSTALLING.includes(command) || this.config.get('usage')) {
      return original(word, args)
    }
    const ended = await askToInstall({ command, args, root: realpathIfThere(this.localPrefix) })
    if (ended.isDeclined) {
      return original(word, args)
    }
    await print(process.stderr, ended.stderr)
    await print(process.stdout, ended.stdout)
    if (ended.code !== 0) {
      process.removeAllListeners('exit') // npm's would add a complaint of its own.
      process.exit(ended.code)
    }
  })
})

function realpathIfThere (folder) {
  return fs.existsSync(folder) ? fs.realpathSync(folder) : folder
}

function print (stream, text) {
  return new Promise((resolve) => stream.write(text, resolve))
}
