'use strict'
// Follows the project's manifests through `file:` folders, collecting every source that they name.
const fs = require('node:fs')
const path = require('node:path')
const { readManifest } = require('../manifests.js')
const { parseSource } = require('../specs.js')
const { realpath } = require('./paths.js')
const { requireFromNpm } = require('./request.js')

const FIELDS_WITH_SPECS = [
  'dependencies', 'devDependencies', 'optionalDependencies', 'peerDependencies', 'overrides', 'packageExtensions',
]
const SIGNS_OF_A_PLACE = /[/:]|^\.|\.(tgz|tar|tar\.gz)$/

// Starts from the project's `own` folders, those `linked` into the global prefix and the command line's `specs`.
// Returns:
//
//   sources  all that they name, registries aside
//   folders  each local package, with the files beside its manifest that npm reads
//   chosen   what comes from the user and not from the project: `linked`, and the paths and repositories among
//            `specs`, as they are written
function survey ({ own, linked, specs }) {
  const found = { sources: [], folders: {}, chosen: [...linked] }
  for (const folder of [...own, ...linked]) {
    visitFolder(folder, found)
  }
  for (const spec of specs) {
    const source = visitSpec(spec, process.cwd(), found)
    if (source && source.type !== 'url') {
      found.chosen.push(source.place)
    }
  }
  return found
}

// Adds the package in `folder` to `found`, with all that its manifest leads to.
function visitFolder (folder, found) {
  if (Object.hasOwn(found.folders, folder) || !fs.existsSync(path.join(folder, 'package.json'))) {
    return
  }
  const manifest = readManifest(folder)
  found.folders[folder] = filesNamedBy(manifest)
  for (const field of FIELDS_WITH_SPECS) {
    for (const spec of stringsIn(manifest[field])) {
      visitSpec(spec, folder, found)
    }
  }
}

// Adds the source of a spec written in the folder `where` to `found`, and returns it. A registry's gives null.
function visitSpec (spec, where, found) {
  if (!SIGNS_OF_A_PLACE.test(spec)) {
    return null // A version range. Most projects have nothing else, and then the parser need not load.
  }
  const source = parseSource(requireFromNpm('npm-package-arg'), null, spec, where)
  if (!source || source.type === 'registry') {
    return null
  }
  found.sources.push(source)
  if (source.type === 'directory') {
    visitFolder(realpath(source.place), found)
  }
  return source
}

// Returns the bins, patches and man pages that a manifest names.
function filesNamedBy (manifest) {
  const bins = typeof manifest.bin === 'string' ? [manifest.bin] : Object.values(manifest.bin ?? {})
  const patches = stringsIn(manifest.patchedDependencies)
  const manPages = [manifest.man].flat()
  const files = [...bins, manifest.directories?.bin, ...patches, ...manPages]
  return files.filter((file) => typeof file === 'string')
}

// Returns the strings in a field of a manifest, at any depth, since `overrides` and `packageExtensions` nest.
function stringsIn (field) {
  if (typeof field === 'string') {
    return [field]
  }
  if (!field || typeof field !== 'object') {
    return []
  }
  const strings = []
  for (const [name, value] of Object.entries(field)) {
    if (typeof value === 'string' || name !== 'peerDependenciesMeta') {
      strings.push(...stringsIn(value))
    }
  }
  return strings
}

module.exports = { survey }
