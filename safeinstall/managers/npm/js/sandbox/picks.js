'use strict'
// Applies the cooldown as npm resolves, and keeps the versions that it picks until the broker is told of them.
const { enforceCooldown } = require('../cooldown.js')
const { ask } = require('./broker.js')
const { job } = require('./job.js')
const { rememberRelease } = require('./releases.js')

let picks = [...job.npxTarget?.picked ?? []] // For npx, npm on the host has made the first ones.
const deferrals = new Map() // By the manifest that npm got, each pick that passed over a version.

enforceCooldown({
  cutoff: job.cutoff ?? Infinity,
  findChoices (name, times) {
    return ask('young', { name, times })
  },
  onPick ({ name, version, registry, packument, passedOver, manifest }) {
    const pick = { name, version, passedOver }
    picks.push(pick)
    if (passedOver) {
      deferrals.set(manifest, pick)
    }
    rememberRelease({ name, version, registry }, packument)
  },
})

// Forgets that a version was passed over where that made no difference to the Arborist's plan. npm also resolves a
// peer that is in place already, and would keep that one whatever it found. `update` is the option of `reify`.
function dropIdleDeferrals (arborist, update) {
  const nodes = [...arborist.idealTree.inventory.values()]
  const placed = new Set(nodes.map((node) => node.package))
  const asked = namesAskedFor(arborist, nodes, update)
  for (const [manifest, pick] of deferrals) {
    if (!placed.has(manifest) && !asked.has(pick.name)) {
      pick.passedOver = null
    }
  }
  deferrals.clear()
}

// Returns the names of the packages that the user asked to have added or updated.
function namesAskedFor (arborist, nodes, update) {
  const updatesAll = update === true || update?.all
  const updated = Array.isArray(update) ? update : update?.names ?? []
  const asked = nodes.filter((node) => updatesAll || updated.includes(node.name))
  for (const edge of arborist.explicitRequests ?? []) {
    asked.push(edge.to)
  }
  return new Set(asked.map((node) => node?.packageName))
}

// Returns the picks since the last call.
function takePicks () {
  const taken = picks
  picks = []
  return taken
}

module.exports = { dropIdleDeferrals, takePicks }
