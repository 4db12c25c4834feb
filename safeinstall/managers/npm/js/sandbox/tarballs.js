'use strict'
// Watches each tarball as it is unpacked. What a lockfile says of a package is only a claim: npm takes any cached
// tarball that has the hash which it gives, whatever address stands beside that.

const { createHash } = require('node:crypto')
const fs = require('node:fs')

const { patchModule, wrap } = require('../patch.js')
const { sourceOf, plainAddress } = require('../specs.js')
const { holdFolder } = require('./held-folders.js')
const { ALGORITHMS } = require('./published.js')

const READ_FROM_ADDRESS = Symbol.for('pacote.Fetcher._tarballFromResolved')
const OPTION = 'safeinstallOnUnpacked'

patchModule('pacote/lib/fetcher.js', (Fetcher) => {
  // pacote calls `unpack` once for each try: from the cache by hash first, and then from the address.
  wrap(Fetcher.prototype, 'tarballStream', async function (original, unpack) {
    const onUnpacked = this.opts[OPTION]
    if (!onUnpacked) {
      return original(unpack)
    }
    let wasDownloaded = false
    wrap(this, READ_FROM_ADDRESS, (read) => {
      wasDownloaded = true
      return read()
    })
    const tries = []
    const result = await original(async (stream) => {
      const seen = watchStream(stream)
      tries.push(seen)
      try {
        return await unpack(stream)
      } finally {
        seen.releaseFolder?.()
      }
    })
    const { hashes, files, folder } = tries.pop()
    removeLeftovers(tries, files)
    onUnpacked({
      ...describeFetch(this),
      downloaded: wasDownloaded,
      hashes: ALGORITHMS.map((algorithm) => `${algorithm}-${hashes.get(algorithm).digest('base64')}`),
      nested: files.filter((file) => file.startsWith(`${folder}/node_modules/`)),
    })
    return result
  })
})

// Calls `extract` with pacote's `options`, and returns its result and an account of the tarball that it unpacked.
async function watchExtraction (extract, options) {
  let tarball = null
  // A git dependency is unpacked from a tarball that is made from others. Its own is the last.
  const result = await extract({ ...options, [OPTION]: (account) => { tarball = account } })
  return { result, tarball }
}

// Returns a record of one try, which fills as the stream is piped to its extractor: its hashes, by algorithm, and the
// files that it writes in `folder`.
function watchStream (stream) {
  const hashes = new Map(ALGORITHMS.map((algorithm) => [algorithm, createHash(algorithm)]))
  const seen = { hashes, files: [], folder: null }
  wrap(stream, 'pipe', (pipe, extractor, ...options) => {
    seen.folder = extractor.cwd
    seen.releaseFolder = holdFolder(extractor.cwd)
    wrap(extractor, 'write', (write, chunk, ...rest) => {
      for (const hash of hashes.values()) {
        hash.update(chunk)
      }
      return write(chunk, ...rest)
    })
    // The extractor's own listener comes first, and works out where the entry goes.
    extractor.on('entry', (entry) => {
      if (entry.absolute) {
        seen.files.push(entry.absolute)
      }
    })
    return pipe(extractor, ...options)
  })
  return seen
}

// Removes what only the failed tries wrote. npm learns that a hash is wrong after unpacking, and leaves the files.
function removeLeftovers (failedTries, keptFiles) {
  for (const { files } of failedTries) {
    const kept = new Set(keptFiles)
    for (const file of files) {
      if (!kept.has(file) && fs.lstatSync(file, { throwIfNoEntry: false })?.isFile()) {
        fs.unlinkSync(file)
      }
    }
  }
}

// Returns what a fetcher was asked for, and where it would have downloaded that.
function describeFetch (fetcher) {
  const source = sourceOf(fetcher.spec)
  if (source.type === 'url') {
    return { source, address: plainAddress(fetcher.resolved), registry: null }
  }
  if (source.type === 'registry' && fetcher.package) {
    // It has asked a registry which tarball to take.
    const { version } = fetcher.package
    return { source: { ...source, ref: version }, address: null, registry: plainAddress(fetcher.registry) }
  }
  return { source, address: null, registry: null }
}

module.exports = { watchExtraction }
