'use strict'
// Applies the policy while npm works out which program to run, since that happens on the host.
const fs = require('node:fs')
const path = require('node:path')
const { enforceCooldown } = require('../cooldown.js')
const { dropUntrusted } = require('../distrust.js')
const { patchFunction, patchModule, wrap } = require('../patch.js')
const { ask, refuse } = require('./callbacks.js')
const { current } = require('./job.js')

const INTERPRETERS = ['node', 'sh'] // What a program that was fetched is started with.

patchModule('@npmcli/config/lib/index.js', (Config) => {
  wrap(Config.prototype, 'loadProjectConfig', async function (original) {
    await original()
    dropUntrusted(this, () => ask('distrust', { root: this.localPrefix }))
  })
})

enforceCooldown({
  cutoff: 0, // The policy has not been read yet, so any version may be too young.
  findChoices (name, times) {
    return ask('young', { name, times, root: current.config.localPrefix, folder: current.npxFolder })
  },
  onPick ({ name, version, passedOver }) {
    if (passedOver) {
      current.passedOver.push({ name, version, passedOver })
    }
  },
})

// npm puts each node_modules/.bin around the folder that a program runs in first on its PATH.
patchFunction('@npmcli/run-script/lib/set-path.js', (original, ...args) => {
  const env = original(...args)
  const interpreter = findProjectsInterpreter(env.PATH)
  if (interpreter && ask('distrust', { root: current.config.localPrefix })) {
    refuse(
      `${interpreter} would run in place of your own ${path.basename(interpreter)}, and this project is not trusted.`,
      'Remove it, or run this in another folder.'
    )
  }
  return env
})

// Returns the first node or shell on this PATH that is a package's bin, unless npx has fetched that package.
function findProjectsInterpreter (searchPath) {
  const fetched = `${path.resolve(current.config.flat.npxCache)}/`
  for (const folder of searchPath.split(path.delimiter)) {
    if (folder.endsWith('/node_modules/.bin') && !folder.startsWith(fetched)) {
      const found = INTERPRETERS.map((name) => path.join(folder, name)).find((file) => fs.existsSync(file))
      if (found) {
        return found
      }
    }
  }
  return null
}
