'use strict'
// Tells the broker what npm means to install, before it is fetched and again before any script runs.
const path = require('node:path')

const { patchModule, wrap } = require('../patch.js')
const { answerQuery } = require('./answers.js')
const { ask } = require('./broker.js')
const { describe } = require('./describe.js')
const { isHeldBack } = require('./held-back.js')
const { holdWhileFreeOfLinks } = require('./held-folders.js')
const { foldersLeftOut } = require('./left-out.js')
const { withOverlap } = require('./overlap.js')
const { dropIdleDeferrals, takePicks } = require('./picks.js')
const { watchExtraction } = require('./tarballs.js')

const described = new Map() // By folder, the node that the broker has heard of. A shrinkwrap may replace one.
const foreign = new Map() // By folder, the address of each package that needs leave to be fetched.
let installer = null // The Arborist whose plan the broker has seen.
let latePlans = null // Settles once the broker has seen all that was added to that plan.

let unpacked = [] // Since the last `build` message.

patchModule('@npmcli/arborist/lib/arborist/index.js', (Arborist) => {
  // `reify` calls this to work out the tree, and then goes on to fetch it.
  wrap(Arborist.prototype, Symbol.for('loadTrees'), async function (original, options) {
    await original(options)
    dropIdleDeferrals(this, options?.update)
    await sendPlan(this, [...this.idealTree.inventory.values()])
    installer = this
    holdWhileFreeOfLinks(`${this.path}/node_modules`)
    if (this.options.packageLockOnly || this.options.dryRun) {
      await beforeScripts(this, []) // npm builds nothing then, but the releases that it picked must be checked.
    }
  })

  // The linked strategy has another Arborist work out what a package's own npm-shrinkwrap.json adds to the plan.
  wrap(Arborist.prototype, 'buildIdealTree', async function (original, options) {
    const tree = await original(options)
    if (installer && this.path.startsWith(`${installer.path}/node_modules/.store/`)) {
      const added = [...this.idealTree.inventory.values()].filter((node) => !node.isRoot)
      await sendPlan(this, added)
    }
    return tree
  })

  wrap(Arborist.prototype, 'rebuild', async function (original, options = {}) {
    const nodes = await nodesToBuild(this, options)
    const alone = await beforeScripts(this, nodes)
    return withOverlap(nodes, alone, () => original(options))
  })

  wrap(Arborist.prototype, 'reify', async function (original, options) {
    const tree = await original(options)
    await ask('reified', { path: this.path })
    return tree
  })
})

patchModule('pacote/lib/index.js', (pacote) => {
  wrap(pacote, 'extract', async (original, spec, folder, options) => {
    if (installer) {
      await beforeUnpacking(folder, options?.resolved)
    }
    const { result, tarball } = await watchExtraction((watching) => original(spec, folder, watching), options)
    unpacked.push({ folder, ...tarball })
    return result
  })
})

// Has the broker check these nodes of the Arborist's tree, and notes which of them need leave to be fetched.
async function sendPlan (arborist, nodes, descriptions = describePackages(nodes)) {
  const leftOut = foldersLeftOut(arborist, nodes)
  const answer = await ask('plan', { tree: arborist.path, nodes: descriptions, leftOut })
  const foreignFolders = new Set(answer.foreign)
  for (const node of nodes) {
    if (foreignFolders.has(node.path)) {
      foreign.set(node.path, node.resolved)
    }
  }
}

// Waits until the broker has seen the package that goes in `folder`, and has let it be fetched from `address`.
async function beforeUnpacking (folder, address) {
  // The linked strategy unpacks into a store, and not where the plan said.
  const isLinked = installer.options.installStrategy === 'linked'
  const node = installer.idealTree.inventory.get(path.relative(installer.idealTree.path, folder))
  if (!isLinked && (!node || described.get(folder) !== node)) {
    // A package's own npm-shrinkwrap.json adds to the tree once that package is unpacked.
    const added = notYetDescribed(installer.idealTree.inventory.values())
    latePlans = Promise.all([latePlans, sendPlan(installer, added)])
  }
  await latePlans
  if (!isLinked && node?.inDepBundle) {
    await sendPlan(installer, [node], [{ ...describe(node), bundler: null }]) // It is fetched, so it is no part of a bundle.
  }
  const plannedFolder = isLinked ? foreignFolderFor(address) : folder
  if (foreign.has(plannedFolder)) {
    await ask('unpack', { path: plannedFolder })
  }
}

// Returns the planned folder of the foreign package that comes from `address`, or null.
function foreignFolderFor (address) {
  for (const [folder, itsAddress] of foreign) {
    if (itsAddress === address) {
      return folder
    }
  }
  return null
}

// Returns the nodes that `rebuild` was given, or else all that are on disk.
async function nodesToBuild (arborist, options) {
  if (options.nodes) {
    return [...options.nodes]
  }
  const tree = await arborist.loadActual()
  return [...tree.inventory.values()]
}

// Has the broker check the releases of what is to be built. Returns the folders whose scripts must run alone.
async function beforeScripts (arborist, nodes) {
  const building = []
  const heldBack = []
  for (const node of nodes) {
    const [target, ...bundled] = withBundled(node.target ?? node)
    building.push(target, ...bundled)
    heldBack.push(...[node, ...bundled].filter((each) => isHeldBack(each, arborist.options)))
  }
  // The rest of the tree is news under `rebuild`, which has no plan, and in the linked strategy's store.
  const wholeTree = nodes[0]?.root?.inventory?.values() ?? []
  const request = {
    tree: arborist.path,
    nodes: describePackages(notYetDescribed(new Set([...building, ...wholeTree]))),
    building: building.map((node) => node.path),
    heldBack: heldBack.map((node) => (node.target ?? node).path),
    unpacked,
    picked: takePicks(),
  }
  unpacked = []
  const { round, alone, ...query } = await ask('build', request)
  await ask('releases', { tree: arborist.path, round, ...await answerQuery(query, arborist.options) })
  return alone
}

// Returns a node and all that its tarball bundles.
function withBundled (node) {
  const nodes = [node]
  for (const child of node.children?.values() ?? []) {
    if (child.inBundle) {
      nodes.push(...withBundled(child))
    }
  }
  return nodes
}

function notYetDescribed (nodes) {
  return [...nodes].filter((node) => !node.isLink && described.get(node.path) !== node)
}

// Returns descriptions of the nodes that are not links, and notes that the broker has heard of them.
function describePackages (nodes) {
  const descriptions = []
  for (const node of nodes) {
    if (!node.isLink && node.path) {
      described.set(node.path, node)
      descriptions.push(describe(node))
    }
  }
  return descriptions
}
