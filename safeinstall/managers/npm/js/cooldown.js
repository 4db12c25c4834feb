'use strict'
// Makes resolution pass over versions that are too young. npm's own `before` has no per-package exception.
const { patchModule, wrap } = require('./patch.js')

// Marks the options of a request that chooses a version, as opposed to one that fetches a chosen version.
const RESOLVING = 'safeinstallResolving'

// Patches npm to heed a cooldown.
//
//   cutoff                     only a version published after this time, in seconds, can be too young
//   findChoices(name, times)   gets the publishing time of each such version, and returns {too_young, present}:
//                              the versions to hide, and those that the user has
//   onPick(pick)               hears of every choice, as {name, version, registry, packument, passedOver, manifest}
function enforceCooldown ({ cutoff, findChoices, onPick }) {
  patchModule('pacote/lib/index.js', (pacote) => {
    wrap(pacote, 'manifest', (original, spec, options) => {
      const fullMetadata = options?.fullMetadata || !options?.offline // The short form has no times.
      return original(spec, { ...options, fullMetadata, [RESOLVING]: true })
    })
  })

  patchModule('pacote/lib/registry.js', (RegistryFetcher, registryModule) => {
    const libraries = {
      pickManifest: registryModule.require('npm-pick-manifest'),
      semver: registryModule.require('semver'),
    }
    wrap(RegistryFetcher.prototype, 'manifest', async function (original) {
      if (this.package || !this.opts[RESOLVING]) {
        return original()
      }
      const packument = await this.packument()
      const { offered, passedOver } = await chooseOffer(this, packument, libraries)
      this.packument = async () => offered
      const manifest = await original()
      const { name } = this.spec
      onPick({ name, version: manifest.version, registry: this.registry, packument, passedOver, manifest })
      return manifest
    })
  })

  // Returns the packument that npm should choose from, and the young version that it thereby misses, or null.
  async function chooseOffer (fetcher, packument, { pickManifest, semver }) {
    const everything = { offered: packument, passedOver: null }
    const recent = publishedAfter(packument, cutoff)
    if (recent.size === 0) {
      return everything
    }
    const firstChoice = versionPicked(fetcher, packument, pickManifest)
    if (!recent.has(firstChoice)) {
      return everything
    }
    const { too_young: hidden, present } = await findChoices(fetcher.spec.name, Object.fromEntries(recent))
    if (!hidden.includes(firstChoice)) {
      return everything
    }
    const floor = highestPresent(present, fetcher.spec, firstChoice, semver)
    const lower = Object.keys(packument.versions).filter((version) => floor && isBelow(version, floor, semver))
    const aged = withoutVersions(packument, [...hidden, ...lower], semver, floor)
    if (!versionPicked(fetcher, aged, pickManifest)) {
      return everything // Only a young version fits. npm takes it, and the broker holds the install with its age.
    }
    return { offered: aged, passedOver: firstChoice }
  }
}

// Returns the highest of the user's versions that the spec could mean, up to `ceiling`, or null.
function highestPresent (present, spec, ceiling, semver) {
  const takesAny = spec.type === 'tag' || spec.fetchSpec === '*'
  const fitting = present.filter((version) => takesAny || semver.satisfies(version, spec.fetchSpec, { loose: true }))
  return semver.maxSatisfying(fitting, `<=${ceiling}`, { includePrerelease: true })
}

function isBelow (version, other, semver) {
  return Boolean(semver.valid(version)) && semver.lt(version, other)
}

// Returns when a version was published, in seconds, or null if the registry does not say.
function publishedAt (packument, version) {
  const time = Date.parse(packument.time?.[version])
  if (Number.isNaN(time)) {
    return null
  }
  return time / 1000
}

// Returns a map from each version published after `cutoff` to its time.
function publishedAfter (packument, cutoff) {
  const times = new Map()
  for (const version of Object.keys(packument.versions ?? {})) {
    const time = publishedAt(packument, version)
    if (time !== null && time > cutoff) {
      times.set(version, time)
    }
  }
  return times
}

// Returns the version that pacote's `fetcher` would take from this packument, or null if none fits.
function versionPicked (fetcher, packument, pickManifest) {
  const options = { ...fetcher.opts, defaultTag: fetcher.defaultTag, before: fetcher.before }
  try {
    return pickManifest(packument, fetcher.spec.fetchSpec, options).version
  } catch {
    return null // npm is about to fail in the same way, and say why.
  }
}

// Returns the packument without the `hidden` versions. A tag on one of them moves down to the nearest that is left,
// or else to `floor`, which may be a prerelease.
function withoutVersions (packument, hidden, semver, floor) {
  const versions = { ...packument.versions }
  for (const version of hidden) {
    delete versions[version]
  }
  const tags = {}
  for (const [tag, tagged] of Object.entries(packument['dist-tags'] ?? {})) {
    const version = hidden.includes(tagged) ? nearestBelow(tagged, versions, semver) ?? floor : tagged
    if (versions[version]) {
      tags[tag] = version
    }
  }
  return { ...packument, versions, 'dist-tags': tags }
}

// Returns the highest version in `manifests` up to `version`, or null. A deprecated one is the last resort.
function nearestBelow (version, manifests, semver) {
  const range = `<=${version}`
  const options = { includePrerelease: Boolean(semver.prerelease(version)) }
  const all = Object.keys(manifests)
  const supported = all.filter((each) => !manifests[each].deprecated)
  return semver.maxSatisfying(supported, range, options) ?? semver.maxSatisfying(all, range, options)
}

module.exports = { enforceCooldown, publishedAt }
