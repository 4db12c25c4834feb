'use strict'
// Tells the broker which packages npm is about to name as not covered by `allowScripts`. That only serves the
// summary, so an npm without this file, as 10 is, runs all the same.
const { tuneModule, wrap } = require('../patch.js')
const { ask } = require('./broker.js')

tuneModule('@npmcli/arborist/lib/unreviewed-scripts.js', (exported) => {
  wrap(exported, 'collectUnreviewedScripts', async (collect, ...args) => {
    const unreviewed = await collect(...args)
    if (unreviewed.length > 0) {
      await ask('undecided', { packages: unreviewed.map(({ node }) => label(node)) })
    }
    return unreviewed
  })
})

function label (node) {
  const name = node.packageName || node.name
  return node.version ? `${name}@${node.version}` : String(name)
}
