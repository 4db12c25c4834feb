'use strict'
// Finds out which bytes a place really serves, for the broker to compare with a tarball that came from a cache.

const { createHash } = require('node:crypto')
const fs = require('node:fs')

const { plainAddress } = require('../specs.js')
const { requireFromNpm } = require('./job.js')
const { askRegistry, mapFewAtOnce } = require('./registry.js')

const ALGORITHMS = ['sha512', 'sha1'] // Registries publish only the second for old releases.
// Ways to ask a registry. npm caches a package's full metadata and its short form apart.
const CACHED_WAYS = [{ offline: true, fullMetadata: true }, { offline: true, fullMetadata: false }]
const ONLINE = { preferOnline: true, fullMetadata: false }

// Answers each of the broker's questions. See `TarballQuestion` and `TarballAnswer` in core/identity/tarballs.py.
function findPublished (questions, npmOptions) {
  return mapFewAtOnce(questions, async (question) => {
    const served = await hashesServedAt(question.address, npmOptions)
    const answer = { folder: question.folder, served, listed: [], listedAddress: null, isUnlisted: false }
    if (!question.release || (question.addressSettles && hasAnyOf(served, question.hashes))) {
      return answer
    }
    return { ...answer, ...await findListing(question, npmOptions) }
  })
}

// Returns the hashes of a local file, or of what npm last downloaded from a web address.
async function hashesServedAt (address, npmOptions) {
  try {
    if (address.startsWith('/')) {
      const content = fs.readFileSync(address)
      return ALGORITHMS.map((algorithm) => `${algorithm}-${createHash(algorithm).update(content).digest('base64')}`)
    }
    const entry = await requireFromNpm('cacache').get.info(npmOptions.cache, `make-fetch-happen:request-cache:${address}`)
    return hashesIn(entry?.integrity)
  } catch {
    return []
  }
}

// Returns what the registry's metadata says of the release. It stops asking once that fits the tarball.
async function findListing ({ release, hashes, isNeeded }, npmOptions) {
  let listing = {}
  for (const way of isNeeded ? [...CACHED_WAYS, ONLINE] : CACHED_WAYS) {
    const { packument, isAnswered } = await askRegistry(release, npmOptions, way)
    const dist = packument.versions?.[release.version]?.dist
    if (dist) {
      listing = { listed: hashesOf(dist), listedAddress: plainAddress(dist.tarball) }
      if (hasAnyOf(listing.listed, hashes)) {
        break
      }
    } else if (isAnswered && way === ONLINE && !npmOptions.offline) {
      listing = { isUnlisted: true }
    }
  }
  return listing
}

// Returns what a registry lists for each `{registry, name, version}`. See `Listing` in releases/malware.py.
function findListings (releases, npmOptions) {
  return mapFewAtOnce(releases, async (release) => {
    const way = { preferOnline: true, fullMetadata: true }
    const { packument, isAnswered } = await askRegistry(release, npmOptions, way)
    const manifest = packument.versions?.[release.version]
    const dist = manifest?.dist ?? {}
    const hasPublicMarks = Boolean(dist.signatures?.length || dist['npm-signature'] || manifest?._npmOperationalInternal)
    return { ...release, isAnswered, hashes: hashesOf(dist), hasPublicMarks }
  })
}

function hashesOf ({ integrity, shasum }) {
  const hashes = hashesIn(integrity)
  if (typeof shasum === 'string') {
    hashes.push(`sha1-${Buffer.from(shasum, 'hex').toString('base64')}`)
  }
  return hashes
}

function hashesIn (integrity) {
  return String(integrity ?? '').split(/\s+/).filter(Boolean)
}

function hasAnyOf (hashes, others) {
  return hashes.some((hash) => others.includes(hash))
}

module.exports = { findPublished, findListings, ALGORITHMS }
