'use strict'
// An install that may have nothing to do starts on a sketch of node_modules, which lacks most files. This asks for
// the rest before npm moves, links or unpacks a package.
const { patchModule, wrap } = require('../patch.js')
const { ask } = require('./broker.js')

let completed = null

function complete () {
  completed ??= ask('complete', {})
  return completed
}

patchModule('@npmcli/arborist/lib/arborist/index.js', (Arborist) => {
  // Of the steps of `reify` that change packages on disk, this is the first.
  wrap(Arborist.prototype, Symbol.for('retireShallowNodes'), async function (original) {
    if (!onlyAddsPackages(this.diff)) {
      await complete()
    }
    return original()
  })
})

// A package to be added is not yet a change: npm lists those for other platforms each time, and never unpacks them.
patchModule('pacote/lib/index.js', (pacote) => {
  wrap(pacote, 'extract', async (original, ...args) => {
    await complete()
    return original(...args)
  })
})

function onlyAddsPackages (diff) {
  const isHarmless = !diff.action || (diff.action === 'ADD' && !diff.ideal.isLink)
  return isHarmless && diff.children.every(onlyAddsPackages)
}
