'use strict'
// Makes resolution pass over versions that are too young. npm's own `before` has no per-package exception.
const { onLoad, wrap } = require('./patch.js')

const RESOLVING = 'safeinstallResolving'

const publishedAt = (packument, version) => {
  const time = Date.parse(packument.time?.[version])
  return Number.isNaN(time) ? null : time / 1000
}

// The same packument without those versions. A tag on one of them moves down to the nearest that is left.
const without = (packument, hidden, semver) => {
  const versions = { ...packument.versions }
  hidden.forEach((version) => delete versions[version])
  const tags = Object.entries(packument['dist-tags'] ?? {}).map(([tag, version]) => {
    if (!hidden.includes(version)) {
      return [tag, version]
    }
    const older = Object.keys(versions)
    const options = { includePrerelease: Boolean(semver.prerelease(version)) }
    const newest = (list) => semver.maxSatisfying(list, `<=${version}`, options)
    return [tag, newest(older.filter((each) => !versions[each].deprecated)) ?? newest(older)]
  })
  return { ...packument, versions, 'dist-tags': Object.fromEntries(tags.filter(([, version]) => version)) }
}

// `tooYoung(name, {version: time})` answers with the versions to hide, and is asked only if npm's own choice
// is newer than `cutoff`. `onPick` hears of every choice.
module.exports = ({ cutoff, tooYoung, onPick }) => {
  onLoad('pacote/lib/index.js', (pacote) => {
    wrap(pacote, 'manifest', (original, spec, opts) =>
      original(spec, { ...opts, fullMetadata: opts?.fullMetadata || !opts?.offline, [RESOLVING]: true }))
  })

  onLoad('pacote/lib/registry.js', (RegistryFetcher, mod) => {
    wrap(RegistryFetcher.prototype, 'manifest', async function (original) {
      if (this.package || !this.opts[RESOLVING]) {
        return original()
      }
      const whole = await this.packument()
      const pick = (packument) => {
        try {
          const options = { ...this.opts, defaultTag: this.defaultTag, before: this.before }
          return mod.require('npm-pick-manifest')(packument, this.spec.fetchSpec, options).version
        } catch {
          return null // npm is about to fail in the same way, and say why.
        }
      }
      const isRecent = (version) => (publishedAt(whole, version) ?? -Infinity) > cutoff
      let offered = whole
      let passedOver = null
      const recent = Object.keys(whole.versions ?? {}).filter(isRecent)
      const newest = recent.length ? pick(whole) : null
      if (recent.includes(newest)) {
        const times = Object.fromEntries(recent.map((version) => [version, publishedAt(whole, version)]))
        const hidden = await tooYoung(this.spec.name, times)
        const aged = without(whole, hidden, mod.require('semver'))
        // If only a young version fits, npm takes it, and the broker holds the install with its age.
        if (hidden.includes(newest) && pick(aged)) {
          offered = aged
          passedOver = newest
        }
      }
      this.packument = async () => offered
      const manifest = await original()
      onPick({ name: this.spec.name, version: manifest.version, packument: whole, passedOver })
      return manifest
    })
  })
}

module.exports.publishedAt = publishedAt
