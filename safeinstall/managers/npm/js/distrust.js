'use strict'
// What the .npmrc of a project that we don't trust may still set: the shape of the tree, and nothing that
// names a host, a file or a program.
const HARMLESS = new Set([
  'audit', 'bin-links', 'engine-strict', 'fund', 'ignore-scripts', 'include', 'install-links',
  'install-strategy', 'legacy-peer-deps', 'lockfile-version', 'min-release-age', 'omit',
  'omit-lockfile-registry-resolved', 'package-lock', 'prefer-dedupe', 'save', 'save-exact', 'save-prefix',
  'strict-allow-scripts', 'strict-peer-deps', 'allow-scripts', 'allow-git', 'allow-remote',
])

function usesVariable (text) {
  return String(text).includes('${')
}

// Removes the other settings of the project's .npmrc from npm's `config`, and returns their keys.
//
// `isDistrusted` may be slow, so it is asked only if there are any. Call this once the project's file is loaded,
// and before the user's, whose path it could name.
function dropUntrusted (config, isDistrusted) {
  const { data, raw } = config.data.get('project') // `raw` is as written, and `data` has its variables filled in.
  const risky = []
  for (const key of Object.keys(data)) {
    if (!HARMLESS.has(key) || usesVariable(raw[key])) {
      risky.push(key)
    }
  }
  if (risky.length === 0 || !isDistrusted()) {
    return []
  }
  for (const key of risky) {
    delete data[key]
  }
  for (const key of Object.keys(raw)) {
    if (!Object.hasOwn(data, key)) {
      delete raw[key]
    }
  }
  return risky
}

module.exports = { dropUntrusted, usesVariable }
