'use strict'
// Describes a node of npm's tree to the broker, which works out from that who the package is.
const { INSTALL_EVENTS } = require('../manifests.js')
const { sourceOf, parseSource, registrySource } = require('../specs.js')
const { requireFromNpm } = require('./job.js')

// A spec without any of these is a version, a range or a tag.
const SIGNS_OF_A_PLACE = /[/:]|^\.|\.(tgz|tar|gz)$/

function describe (node) {
  return {
    path: node.path,
    name: node.packageName || node.name,
    version: node.version ?? '',
    integrity: String(node.integrity ?? ''),
    source: resolvedSource(node),
    wanted: wantedSources(node),
    bundler: node.inDepBundle ? node.getBundler().path : null,
    scripts: hasInstallScripts(node),
  }
}

// Returns where npm means to fetch the package from, or null if the tree does not say.
function resolvedSource (node) {
  if (!node.resolved) {
    return null
  }
  if (/^https?:/.test(node.resolved)) {
    return sourceOf({ type: 'remote', fetchSpec: node.resolved })
  }
  return parseSource(requireFromNpm('npm-package-arg'), node.name, node.resolved, node.root?.path)
}

// Returns each source that the package's dependents ask for, once.
function wantedSources (node) {
  const sources = new Map()
  for (const edge of node.edgesIn ?? []) {
    if (!edge.name) {
      continue // The linked strategy's store has edges that name nothing.
    }
    if (SIGNS_OF_A_PLACE.test(edge.spec)) {
      sources.set(edge.spec, parseSource(requireFromNpm('npm-package-arg'), edge.name, edge.spec, edge.from?.realpath))
    } else {
      sources.set(edge.name, registrySource(edge.name))
    }
  }
  return [...sources.values()].filter((source) => source !== null)
}

function hasInstallScripts (node) {
  if (node.hasInstallScript) {
    return true
  }
  return INSTALL_EVENTS.some((event) => node.package.scripts?.[event])
}

module.exports = { describe }
