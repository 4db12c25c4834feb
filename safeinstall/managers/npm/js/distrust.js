'use strict'
// What the .npmrc of a project that we don't trust may still set: the shape of the tree, and nothing that
// names a host, a file or a program.
const HARMLESS = new Set([
  'audit', 'bin-links', 'engine-strict', 'fund', 'ignore-scripts', 'include', 'install-links',
  'install-strategy', 'legacy-peer-deps', 'lockfile-version', 'min-release-age', 'omit',
  'omit-lockfile-registry-resolved', 'package-lock', 'prefer-dedupe', 'save', 'save-exact', 'save-prefix',
  'strict-allow-scripts', 'strict-peer-deps', 'allow-scripts', 'allow-git', 'allow-remote',
])

const usesVariable = (text) => String(text).includes('${')

// Call it once the project's file is loaded, and before the user's, whose path it could name. Returns the keys dropped.
const dropUntrusted = (config, isDistrusted) => {
  const { data, raw } = config.data.get('project')
  const keys = Object.keys(data).filter((key) => !HARMLESS.has(key) || usesVariable(raw[key]))
  if (!keys.length || !isDistrusted()) {
    return []
  }
  for (const key of keys) {
    delete data[key]
  }
  for (const key of Object.keys(raw).filter((name) => !Object.hasOwn(data, name))) {
    delete raw[key]
  }
  return keys
}

module.exports = { dropUntrusted, usesVariable }
