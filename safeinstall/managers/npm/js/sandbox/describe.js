'use strict'
// Describes a node of npm's tree to the broker, which works out from that who the package is.
const { INSTALL_EVENTS } = require('../manifests.js')
const { lockedSource, parseSource, registrySource } = require('../specs.js')
const { requireFromNpm } = require('./job.js')

// A spec without any of these is a version, a range or a tag.
const SIGNS_OF_A_PLACE = /[/:]|^\.|\.(tgz|tar|gz)$/

const integrities = new Map() // Of the packages described so far, by `name@version address`.

function describe (node) {
  return {
    path: node.path,
    name: node.packageName || node.name,
    version: node.version ?? '',
    integrity: integrityOf(node),
    source: lockedSource(() => requireFromNpm('npm-package-arg'), node),
    wanted: wantedSources(node),
    bundler: node.inDepBundle ? node.getBundler().path : null,
    scripts: hasInstallScripts(node),
    shrinkwrapped: Boolean(node.inShrinkwrap),
    patched: Boolean(node.patched),
    askedForBy: projectsAskingFor(node),
  }
}

// Returns the hash that the lockfile has for a package. The linked strategy's store leaves it out, but the plan had it.
function integrityOf (node) {
  const key = `${node.package.name}@${node.version} ${node.resolved}`
  if (node.integrity) {
    integrities.set(key, String(node.integrity))
    return String(node.integrity)
  }
  return node.isInStore ? integrities.get(key) ?? '' : ''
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

// Returns the folders of the project and its workspaces that ask the registry for the package, with no alias.
function projectsAskingFor (node) {
  const folders = []
  for (const edge of node.edgesIn ?? []) {
    const isProjects = edge.from?.isProjectRoot || edge.from?.isWorkspace
    if (isProjects && edge.from.realpath && !SIGNS_OF_A_PLACE.test(edge.spec)) {
      folders.push(edge.from.realpath)
    }
  }
  return folders
}

function hasInstallScripts (node) {
  if (node.hasInstallScript) {
    return true
  }
  return INSTALL_EVENTS.some((event) => node.package.scripts?.[event])
}

module.exports = { describe, SIGNS_OF_A_PLACE }
