'use strict'
// Gathers the release histories that the broker asks for.

const { historyOf, firstPublished } = require('./packuments.js')
const { askRegistry, mapFewAtOnce } = require('./registry.js')

const histories = new Map() // By `releaseKey`.
const createdAt = new Map() // By name: when the package first appeared, or null if that is unknown.

// Keeps a release's history from a packument that is at hand, which saves fetching it later.
function rememberRelease (release, packument) {
  const { name, version } = release
  if (histories.has(releaseKey(release)) || !packument.versions?.[version]) {
    return
  }
  histories.set(releaseKey(release), historyOf(name, version, packument))
  createdAt.set(name, firstPublished(packument))
}

// Returns the history of each wanted `{name, version, registry, thorough}` that can be had.
// A registry that is down, or an npm that is offline, leaves a gap that the broker reports.
async function gatherHistories (wanted, npmOptions) {
  const found = await mapFewAtOnce(wanted, (release) => findHistory(release, npmOptions))
  return found.filter((history) => history !== null)
}

async function findHistory (release, npmOptions) {
  if (!histories.has(releaseKey(release))) {
    rememberRelease(release, await fetchPackument(release, npmOptions))
  }
  const history = histories.get(releaseKey(release))
  if (!history) {
    return null
  }

  const created = {}
  for (const dependency of addedDependencies(history)) {
    if (release.thorough) {
      await learnCreationTime(dependency, npmOptions)
    }
    if (createdAt.get(dependency)) {
      created[dependency] = createdAt.get(dependency)
    }
  }
  return { ...history, young_dependencies: created }
}

function releaseKey ({ name, version, registry }) {
  return `${registry.replace(/\/+$/, '')} ${name}@${version}`
}

// Returns the dependencies that a release has and the previous one lacked.
function addedDependencies ({ release, previous }) {
  if (!previous) {
    return []
  }
  return release.dependencies.filter((name) => !previous.dependencies.includes(name))
}

async function learnCreationTime (name, npmOptions) {
  if (!createdAt.has(name)) {
    const [scope] = name.split('/')
    const registry = npmOptions[`${scope}:registry`] || npmOptions.registry
    createdAt.set(name, firstPublished(await fetchPackument({ name, registry }, npmOptions)))
  }
}

// Returns a packument, which is empty if it cannot be had. The cached one will do, unless it lacks the version.
async function fetchPackument (release, npmOptions) {
  const cached = await askRegistry(release, npmOptions, { fullMetadata: true, preferOffline: true })
  if (!release.version || !cached.packument.versions || cached.packument.versions[release.version]) {
    return cached.packument
  }
  const fresh = await askRegistry(release, npmOptions, { fullMetadata: true, preferOnline: true })
  return fresh.packument
}

module.exports = { rememberRelease, gatherHistories }
