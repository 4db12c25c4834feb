'use strict'
// Boils a packument, which is a registry's metadata for one package, down to what the cooldown and anomaly checks need.
const { publishedAt } = require('../cooldown.js')
const { INSTALL_EVENTS } = require('../manifests.js')
const { parseSource } = require('../specs.js')
const { SIGNS_OF_A_PLACE } = require('./describe.js')
const { requireFromNpm } = require('./job.js')

// Returns one release, the one that it follows, and who has published the package before.
function historyOf (name, version, packument) {
  const earlier = publishedBefore(packument, version)
  const previous = highestBelow(earlier, version)
  return {
    name,
    release: releaseOf(packument, version),
    previous: previous ? previousReleaseOf(packument, previous) : null,
    publishers: publishersOf(packument, earlier),
  }
}

// Returns when the package first appeared, in seconds, or null if the registry does not say.
function firstPublished (packument) {
  let first = publishedAt(packument, 'created') ?? Infinity
  for (const version of Object.keys(packument.versions ?? {})) {
    first = Math.min(first, publishedAt(packument, version) ?? Infinity)
  }
  return Number.isFinite(first) ? first : null
}

function releaseOf (packument, version) {
  const manifest = packument.versions[version]
  const scripts = {}
  for (const [event, command] of Object.entries(manifest.scripts ?? {})) {
    if (INSTALL_EVENTS.includes(event)) {
      scripts[event] = command
    }
  }
  return {
    version,
    published: publishedAt(packument, version),
    scripts,
    gypfile: manifest.gypfile === true,
    publisher: manifest._npmUser?.name ?? '',
    provenance: Boolean(manifest.dist?.attestations?.provenance),
    trusted_publisher: Boolean(manifest._npmUser?.trustedPublisher),
    dependencies: registryDependencies(manifest),
  }
}

// Like `releaseOf`. A release that is said to run something at install, and names no script, has a binding.gyp.
function previousReleaseOf (packument, version) {
  const release = releaseOf(packument, version)
  const hasUnnamedScript = packument.versions[version].hasInstallScript && Object.keys(release.scripts).length === 0
  return hasUnnamedScript ? { ...release, gypfile: true } : release
}

// Returns the registry's name for each package that a release takes from it. An alias is no package's name, and
// neither is what a git or URL dependency is called.
function registryDependencies (manifest) {
  const names = []
  for (const [name, spec] of Object.entries({ ...manifest.dependencies, ...manifest.optionalDependencies })) {
    if (!SIGNS_OF_A_PLACE.test(spec)) {
      names.push(name)
      continue
    }
    const source = parseSource(requireFromNpm('npm-package-arg'), name, spec, '/')
    if (source?.type === 'registry') {
      names.push(source.place)
    }
  }
  return names
}

// Returns the other versions that are not known to have come out after this one.
function publishedBefore (packument, version) {
  const published = publishedAt(packument, version) ?? Infinity
  const earlier = []
  for (const other of Object.keys(packument.versions)) {
    const otherPublished = publishedAt(packument, other) ?? -Infinity
    if (other !== version && otherPublished <= published) {
      earlier.push(other)
    }
  }
  return earlier
}

// Returns the highest of `candidates` below `version`, or null. Only a prerelease can follow a prerelease.
function highestBelow (candidates, version) {
  const semver = requireFromNpm('semver')
  const ceiling = semver.parse(version)
  if (!ceiling) {
    return null
  }
  const isStable = ceiling.prerelease.length === 0
  let highest = null
  for (const candidate of candidates) {
    if (isStable && candidate.includes('-')) {
      continue
    }
    const parsed = semver.parse(candidate)
    if (!parsed || parsed.compare(ceiling) >= 0) {
      continue
    }
    if (!highest || parsed.compare(highest) > 0) {
      highest = parsed
    }
  }
  return highest?.raw ?? null
}

function publishersOf (packument, versions) {
  const publishers = new Set()
  for (const version of versions) {
    const publisher = packument.versions[version]._npmUser?.name
    if (publisher) {
      publishers.add(publisher)
    }
  }
  return [...publishers]
}

module.exports = { historyOf, firstPublished }
