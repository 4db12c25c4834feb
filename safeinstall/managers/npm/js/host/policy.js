'use strict'
// Applies the policy while npm works out which program to run, since that happens on the host.
const { enforceCooldown } = require('../cooldown.js')
const { dropUntrusted } = require('../distrust.js')
const { patchModule, wrap } = require('../patch.js')
const { ask } = require('./callbacks.js')
const { current } = require('./job.js')

patchModule('@npmcli/config/lib/index.js', (Config) => {
  wrap(Config.prototype, 'loadProjectConfig', async function (original) {
    await original()
    dropUntrusted(this, () => ask('distrust', { root: this.localPrefix }))
  })
})

enforceCooldown({
  cutoff: 0, // The policy has not been read yet, so any version may be too young.
  findTooYoung (name, times) {
    return ask('young', { name, times, root: current.config.localPrefix })
  },
  onPick () {},
})
