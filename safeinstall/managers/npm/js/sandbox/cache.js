'use strict'
// Lets npm read from caches that it cannot write: the user's own, and our store of earlier downloads.
// npm checks content against its hash as it reads, wherever it came from.
const fs = require('node:fs')
const path = require('node:path')
const { patchFunction, patchModule, wrap } = require('../patch.js')
const { holdFolder } = require('./held-folders.js')
const { job, requireFromNpm } = require('./job.js')

const lastReadFrom = new Map() // By hash, the cache that was last used for it.
const damaged = new Set() // A cache and a hash, as `contentKey` joins them.

for (const cache of [job.pins.cache, job.caches.shared, job.caches.user]) {
  holdFolder(cache)
}

// This module is a function, and has more of them as its properties. Each takes a cache and a hash first.
patchModule('cacache/lib/content/read.js', (read, readModule) => {
  const contentPath = readModule.require('./path')
  function redirect (original) {
    return (ownCache, integrity, ...rest) => original(chooseCache(ownCache, integrity, contentPath), integrity, ...rest)
  }
  const redirected = redirect(read)
  for (const [name, original] of Object.entries(read)) {
    redirected[name] = redirect(original)
  }
  return redirected
})

// npm removes content that failed its hash, then fetches it again.
patchFunction('cacache/lib/content/rm.js', (original, cache, integrity) => {
  const hash = String(requireFromNpm('ssri').parse(integrity))
  damaged.add(contentKey(lastReadFrom.get(hash), hash))
  return original(cache, integrity)
})

// The index says which content answers a request. npm writes to it, so the user's entries are copied in.
patchModule('cacache/lib/entry-index.js', (index) => {
  const seenKeys = new Set()
  function withUsersEntry (original, cache, key, ...rest) {
    if (!seenKeys.has(key)) {
      seenKeys.add(key)
      copyIfNewer(index.bucketPath(job.caches.user, key), index.bucketPath(cache, key))
    }
    return original(cache, key, ...rest)
  }
  wrap(index, 'find', withUsersEntry)
  wrap(index, 'compact', withUsersEntry)
})

// Returns the first cache that holds this content and is not known to have it damaged, or else npm's own.
function chooseCache (ownCache, integrity, contentPath) {
  const parsed = requireFromNpm('ssri').parse(integrity)
  if (!parsed) {
    return ownCache
  }
  const hash = String(parsed)
  const digests = parsed[parsed.pickAlgorithm()]
  function holdsIt (cache) {
    if (damaged.has(contentKey(cache, hash))) {
      return false
    }
    return digests.some((digest) => fs.existsSync(contentPath(cache, digest)))
  }
  const chosen = [ownCache, job.caches.shared, job.caches.user].find(holdsIt) ?? ownCache
  lastReadFrom.set(hash, chosen)
  return chosen
}

function contentKey (cache, hash) {
  return `${cache} ${hash}`
}

function copyIfNewer (source, target) {
  if (changedAt(source) > changedAt(target)) {
    fs.mkdirSync(path.dirname(target), { recursive: true })
    fs.writeFileSync(target, fs.readFileSync(source))
  }
}

// Returns when a file last changed, or -1 if it cannot be read.
function changedAt (file) {
  try {
    fs.accessSync(file, fs.constants.R_OK) // `sudo npm` leaves entries that the user cannot read.
    return fs.statSync(file).mtimeMs
  } catch {
    return -1
  }
}
