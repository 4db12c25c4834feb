'use strict'
// Lets npm read from caches that it cannot write: the user's own, and our store of earlier downloads.
// npm checks content against its hash as it reads, wherever it came from.
const fs = require('node:fs')
const path = require('node:path')
const { onLoad, wrap } = require('./patch.js')

const changedAt = (file) => {
  try {
    fs.accessSync(file, fs.constants.R_OK) // `sudo npm` leaves entries that the user cannot read.
    return fs.statSync(file).mtimeMs
  } catch {
    return -1
  }
}

module.exports = ({ user, shared }) => {
  const readFrom = new Map() // By hash, the cache that was last used for it.
  const damaged = new Set()

  onLoad('cacache/lib/content/read.js', (read, mod) => {
    const contentPath = mod.require('./path')
    const ssri = mod.require('ssri')
    const holder = (own, integrity) => {
      const parsed = ssri.parse(integrity)
      if (!parsed) {
        return own
      }
      const hashes = parsed[parsed.pickAlgorithm()]
      const holds = (cache) =>
        !damaged.has(`${cache} ${parsed}`) && hashes.some((hash) => fs.existsSync(contentPath(cache, hash)))
      const found = [own, shared, user].find(holds) ?? own
      readFrom.set(String(parsed), found)
      return found
    }
    const redirect = (original) => (cache, integrity, ...rest) => original(holder(cache, integrity), integrity, ...rest)
    return Object.assign(redirect(read), ...Object.keys(read).map((name) => ({ [name]: redirect(read[name]) })))
  })

  // npm removes content that failed its hash, then fetches it again.
  onLoad('cacache/lib/content/rm.js', (remove, mod) => (cache, integrity) => {
    const hash = String(mod.require('ssri').parse(integrity))
    damaged.add(`${readFrom.get(hash)} ${hash}`)
    return remove(cache, integrity)
  })

  onLoad('cacache/lib/entry-index.js', (index) => {
    const seeded = new Set()
    const seed = (original, cache, key, ...rest) => {
      if (!seeded.has(key)) {
        seeded.add(key)
        const ours = index.bucketPath(cache, key)
        const theirs = index.bucketPath(user, key)
        if (changedAt(theirs) > changedAt(ours)) {
          fs.mkdirSync(path.dirname(ours), { recursive: true })
          fs.writeFileSync(ours, fs.readFileSync(theirs))
        }
      }
      return original(cache, key, ...rest)
    }
    wrap(index, 'find', seed)
    wrap(index, 'compact', seed)
  })
}
