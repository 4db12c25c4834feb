'use strict'
// Asks a registry about a package, for the broker. npm does the fetching, so its tokens, proxies and cache all apply.

const { requireFromNpm } = require('./job.js')

const AT_ONCE = 12
const PATIENCE_MS = 15_000
const PACKAGE_NAME = /^(@[\w.~!*'()-]+\/)?[\w.~!*'()-]+$/

let hasTimedOut = false // After one request has, the rest ask only npm's cache.

// Returns the package's metadata, which is empty if it cannot be had, and whether the registry gave an answer.
//
// The broker names the registry: the .npmrc of a git dependency may have sent this npm to another.
// `way` holds pacote's options, such as `offline` or `fullMetadata`.
async function askRegistry ({ name, registry }, npmOptions, way) {
  // The name may come from a stranger's manifest, and pacote would take a URL or a path in its place.
  if (!PACKAGE_NAME.test(name)) {
    return { packument: {}, isAnswered: true }
  }
  const [scope] = name.split('/')
  const options = {
    ...npmOptions,
    registry,
    [`${scope}:registry`]: registry,
    scope: '',
    before: null,
    packumentCache: null,
    retry: { retries: 0 },
    timeout: PATIENCE_MS,
    preferOffline: false,
    preferOnline: false,
    ...way,
    offline: Boolean(way.offline || npmOptions.offline || hasTimedOut),
  }
  try {
    return { packument: await requireFromNpm('pacote').packument(`${name}@*`, options), isAnswered: true }
  } catch (error) {
    if (/TIMEOUT|TIMEDOUT/i.test(`${error.code} ${error.type}`)) {
      hasTimedOut = true
    }
    return { packument: {}, isAnswered: error.code === 'E404' }
  }
}

// Returns the results of `work` for all items, in any order, with only a few under way at a time.
async function mapFewAtOnce (items, work) {
  const queue = [...items]
  const results = []

  async function workThroughQueue () {
    while (queue.length > 0) {
      results.push(await work(queue.pop()))
    }
  }

  await Promise.all(Array.from({ length: AT_ONCE }, workThroughQueue))
  return results
}

module.exports = { askRegistry, mapFewAtOnce }
