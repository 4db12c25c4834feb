'use strict'
// Has a nested install pass over the staged .npmrc, which the script that asked for it could write.
// The user's real one is among the settings that safeinstall gives npm.
const fs = require('node:fs')
const path = require('node:path')
const { patchModule, wrap } = require('../patch.js')

const isPreparingGitDependency = process.env.SAFEINSTALL_IN_CHECKOUT === '1' // Only programs.js sets that.

patchModule('@npmcli/config/lib/index.js', (Config) => {
  wrap(Config.prototype, 'loadProjectConfig', async function (original) {
    if (isPreparingGitDependency) {
      return original()
    }
    await this.loadLocalPrefix()
    this.localPackage ??= fs.existsSync(path.join(this.localPrefix, 'package.json'))
  })
})
