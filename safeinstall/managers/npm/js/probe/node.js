'use strict'
const fs = require('node:fs')
const path = require('node:path')

// Returns what a sandbox must know about this Node to run it, or one like it, and to build addons for it.
function describeNode () {
  const prefix = path.resolve(process.execPath, '../..')
  const hasHeaders = fs.existsSync(path.join(prefix, 'include/node/node_api.h'))
  return {
    path: process.execPath,
    version: process.versions.node,
    abi: process.versions.modules,
    platform: process.platform,
    arch: process.arch,
    glibc: glibcVersion() ?? '',
    headers: hasHeaders ? prefix : '',
  }
}

// Returns the version of glibc that Node runs on, or null if it has another C library or does not say.
function glibcVersion () {
  if (!process.report) {
    return null
  }
  process.report.excludeNetwork = true // That part of a report can wait for DNS.
  return process.report.getReport().header.glibcVersionRuntime ?? null
}

// Tells whether this Node trusts OpenSSL's store of authorities, in place of its own, without being told to.
function usesOpensslStore () {
  return process.config.target_defaults?.defines?.includes('NODE_OPENSSL_CERT_STORE') ?? false
}

module.exports = { describeNode, usesOpensslStore }
