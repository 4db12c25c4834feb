'use strict'
// Foresees which packages of its plan npm will not install. That rests on a lockfile's claims, so the broker only
// waits with its verdict on them, and looks in their folders before any script runs.
const { requireFromNpm } = require('./job.js')

// Returns the folders of those nodes of the Arborist's ideal tree that it means to leave out.
function foldersLeftOut (arborist, nodes) {
  const omitted = new Set(arborist.options.omit)
  const unfit = unfitNodes(nodes, arborist.options)
  const chosen = chosenByWorkspaces(arborist)
  const isLeftOut = (node) => isOmitted(node, omitted) || unfit.has(node) || (chosen && !chosen.has(node))
  return nodes.filter(isLeftOut).map((node) => node.path)
}

function isOmitted (node, omitted) {
  if (node.devOptional && omitted.has('dev') && omitted.has('optional')) {
    return true
  }
  return ['dev', 'optional', 'peer'].some((kind) => node[kind] && omitted.has(kind))
}

// Returns the optional nodes that are for another platform or Node, and those that come and go with them.
function unfitNodes (nodes, options) {
  const optionalSet = requireFromNpm('@npmcli/arborist/lib/optional-set.js')
  const unfit = new Set(nodes.filter((node) => node.inert)) // Later versions of npm have marked them by now.
  for (const node of nodes) {
    if (node.optional && !unfit.has(node) && !fits(node.package, options)) {
      optionalSet(node).forEach((member) => unfit.add(member))
    }
  }
  return unfit
}

function fits (manifest, { npmVersion, nodeVersion, cpu, os, libc }) {
  const { checkEngine, checkPlatform } = requireFromNpm('npm-install-checks')
  try {
    checkEngine(manifest, npmVersion, nodeVersion, false)
    checkPlatform(manifest, false, { cpu, os, libc })
    return true
  } catch {
    return false
  }
}

// Returns the nodes that `--workspace` or `--workspaces=false` confines the install to, or null if neither does.
function chosenByWorkspaces (arborist) {
  const { workspaces, workspacesEnabled, includeWorkspaceRoot } = arborist.options
  if (workspaces?.length) {
    return arborist.workspaceDependencySet(arborist.idealTree, workspaces, includeWorkspaceRoot)
  }
  return workspacesEnabled === false ? arborist.excludeWorkspacesDependencySet(arborist.idealTree) : null
}

module.exports = { foldersLeftOut }
