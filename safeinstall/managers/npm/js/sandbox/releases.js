'use strict'
// Gathers the release histories that the broker asks for. npm does the fetching, so its registries, tokens,
// proxies and cache all apply.
const { requireFromNpm } = require('./job.js')
const { historyOf, firstPublished } = require('./packuments.js')

const AT_ONCE = 12
const PATIENCE_MS = 15_000
const PACKAGE_NAME = /^(@[\w.~-]+\/)?\w[\w.~-]*$/

const histories = new Map() // By name@version.
const createdAt = new Map() // By name: when the package first appeared, or null if that is unknown.
let hasTimedOut = false // After one request has, the rest ask only npm's cache.

// Keeps a release's history from a packument that is at hand, which saves fetching it later.
function rememberRelease (name, version, packument) {
  const id = `${name}@${version}`
  if (histories.has(id) || !packument.versions?.[version]) {
    return
  }
  histories.set(id, historyOf(name, version, packument))
  createdAt.set(name, firstPublished(packument))
}

// Returns the history of each wanted `{name, version, thorough}` that can be had.
// A registry that is down, or an npm that is offline, leaves a gap that the broker reports.
async function gatherHistories (wanted, npmOptions) {
  const queue = [...wanted]
  const found = []
  async function work () {
    while (queue.length > 0) {
      const history = await findHistory(queue.pop(), npmOptions)
      if (history) {
        found.push(history)
      }
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work))
  return found
}

async function findHistory ({ name, version, thorough }, npmOptions) {
  const id = `${name}@${version}`
  if (!histories.has(id)) {
    rememberRelease(name, version, await fetchPackument(name, version, npmOptions))
  }
  const history = histories.get(id)
  if (!history) {
    return null
  }
  const created = {}
  for (const dependency of addedDependencies(history)) {
    if (thorough) {
      await learnCreationTime(dependency, npmOptions)
    }
    if (createdAt.get(dependency)) {
      created[dependency] = createdAt.get(dependency)
    }
  }
  return { ...history, young_dependencies: created }
}

// Returns the dependencies that a release has and the previous one lacked.
function addedDependencies ({ release, previous }) {
  if (!previous) {
    return []
  }
  return release.dependencies.filter((name) => !previous.dependencies.includes(name))
}

async function learnCreationTime (name, npmOptions) {
  // The name comes from a stranger's manifest, and pacote would take a URL or a path in its place.
  if (!createdAt.has(name) && PACKAGE_NAME.test(name)) {
    createdAt.set(name, firstPublished(await fetchPackument(name, null, npmOptions)))
  }
}

// Returns a packument, which is empty if it cannot be had. The cached one will do, unless it lacks `version`.
async function fetchPackument (name, version, npmOptions) {
  const pacote = requireFromNpm('pacote')
  const options = {
    ...npmOptions,
    fullMetadata: true,
    packumentCache: null,
    retry: { retries: 0 },
    timeout: PATIENCE_MS,
    offline: npmOptions.offline || hasTimedOut,
  }
  try {
    const cached = await pacote.packument(name, { ...options, preferOffline: true, preferOnline: false })
    if (!version || cached.versions?.[version]) {
      return cached
    }
    return await pacote.packument(name, { ...options, preferOnline: true })
  } catch (error) {
    if (/TIMEOUT|TIMEDOUT/i.test(`${error.code} ${error.type}`)) {
      hasTimedOut = true
    }
    return {}
  }
}

module.exports = { rememberRelease, gatherHistories }
