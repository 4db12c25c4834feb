'use strict'
// Boils registry metadata down to what the cooldown and anomaly checks need. npm does the fetching, so its
// registries, tokens, proxies and cache all apply.
const { publishedAt } = require('./cooldown.js')

const AT_ONCE = 12
const PATIENCE_MS = 15_000

const releaseOf = (packument, version) => {
  const manifest = packument.versions[version]
  const scripts = Object.entries(manifest.scripts ?? {})
    .filter(([event]) => ['preinstall', 'install', 'postinstall'].includes(event))
  return {
    version,
    published: publishedAt(packument, version),
    scripts: Object.fromEntries(scripts),
    gypfile: manifest.gypfile === true,
    publisher: manifest._npmUser?.name ?? '',
    provenance: Boolean(manifest.dist?.attestations?.provenance),
    trusted_publisher: Boolean(manifest._npmUser?.trustedPublisher),
    dependencies: Object.keys({ ...manifest.dependencies, ...manifest.optionalDependencies }),
  }
}

const firstPublished = (packument) => {
  const created = Date.parse(packument.time?.created)
  const times = Object.keys(packument.versions ?? {}).map((version) => publishedAt(packument, version) ?? Infinity)
  const first = times.reduce((a, b) => Math.min(a, b), Number.isNaN(created) ? Infinity : created / 1000)
  return Number.isFinite(first) ? first : null
}

module.exports = class Releases {
  #npm
  #histories = new Map()
  #created = new Map()
  #stalled = false // After one request has timed out, the rest ask only npm's cache.

  constructor (npm) {
    this.#npm = npm
  }

  remember (name, version, packument) {
    const id = `${name}@${version}`
    if (this.#histories.has(id) || !packument.versions?.[version]) {
      return
    }
    const semver = this.#npm('semver')
    const release = releaseOf(packument, version)
    const own = semver.parse(version)
    const earlier = Object.keys(packument.versions).filter((other) =>
      other !== version && (publishedAt(packument, other) ?? -Infinity) <= (release.published ?? Infinity))
    let previous = null
    for (const other of earlier.filter((each) => own && (own.prerelease.length || !each.includes('-')))) {
      const parsed = semver.parse(other)
      if (parsed && parsed.compare(own) < 0 && (!previous || parsed.compare(previous) > 0)) {
        previous = parsed
      }
    }
    this.#created.set(name, firstPublished(packument))
    this.#histories.set(id, {
      name,
      release,
      previous: previous && releaseOf(packument, previous.raw),
      publishers: [...new Set(earlier.map((other) => packument.versions[other]._npmUser?.name).filter(Boolean))],
    })
  }

  // A registry that is down, or an npm that is offline, leaves a gap that the broker reports.
  async #fetch (name, version, options) {
    const { packument } = this.#npm('pacote')
    const hasty = { ...options, fullMetadata: true, packumentCache: null, retry: { retries: 0 }, timeout: PATIENCE_MS }
    hasty.offline ||= this.#stalled
    try {
      const cached = await packument(name, { ...hasty, preferOffline: true, preferOnline: false })
      return !version || cached.versions?.[version] ? cached : await packument(name, { ...hasty, preferOnline: true })
    } catch (error) {
      this.#stalled ||= /TIMEOUT|TIMEDOUT/i.test(`${error.code} ${error.type}`)
      return null
    }
  }

  async #history ({ name, version, thorough }, options) {
    const id = `${name}@${version}`
    if (!this.#histories.has(id)) {
      this.remember(name, version, await this.#fetch(name, version, options) ?? {})
    }
    const history = this.#histories.get(id)
    if (!history) {
      return null
    }
    const young = {}
    const before = history.previous?.dependencies ?? history.release.dependencies
    for (const added of history.release.dependencies.filter((each) => !before.includes(each))) {
      if (thorough && !this.#created.has(added) && /^(@[\w.~-]+\/)?\w[\w.~-]*$/.test(added)) {
        this.#created.set(added, firstPublished(await this.#fetch(added, null, options) ?? {}))
      }
      if (this.#created.get(added)) {
        young[added] = this.#created.get(added)
      }
    }
    return { ...history, young_dependencies: young }
  }

  async gather (wanted, options) {
    const queue = [...wanted]
    const found = []
    await Promise.all(Array.from({ length: AT_ONCE }, async () => {
      while (queue.length) {
        found.push(await this.#history(queue.pop(), options))
      }
    }))
    return found.filter(Boolean)
  }
}
