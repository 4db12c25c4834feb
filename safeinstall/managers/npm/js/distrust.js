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
function dropUntrusted (config, isDistrusted, alsoHarmless = []) {
  const project = config.data.get('project')
  const raw = project.raw ?? {} // As written.
  const data = project.data // With its variables filled in.
  const risky = []
  for (const key of Object.keys(data)) {
    const isHarmless = HARMLESS.has(key) || alsoHarmless.includes(key)
    if (!isHarmless || !Object.hasOwn(raw, key) || usesVariable(raw[key])) {
      risky.push(key)
    }
  }
  const hasVariableInKey = Object.keys(raw).some(usesVariable)
  if ((risky.length === 0 && !hasVariableInKey) || !isDistrusted()) {
    return []
  }
  drop(config, risky)
  return risky
}

// Removes the settings of the project's .npmrc that take something from a variable.
function dropFilledIn (config) {
  const project = config.data.get('project')
  const raw = project.raw ?? {}
  const data = project.data
  drop(config, Object.keys(data).filter((key) => !Object.hasOwn(raw, key) || usesVariable(raw[key])))
}

function drop (config, keys) {
  const project = config.data.get('project')
  const raw = project.raw ?? {}
  const data = project.data
  for (const key of keys) {
    delete data[key]
  }
  for (const key of Object.keys(raw)) {
    if (Object.hasOwn(data, key)) {
      data[key] = config.parseField(raw[key], key) // A key with a variable in it may have come to the same name.
    } else {
      delete raw[key]
      config.removeWarning?.(key.split(':').pop())
    }
  }
  forgetUnknownKeys(config)
}

// npm would print each key that it does not know, and any line of text makes a key. npm 11 has queued a warning for
// each, which `removeWarning` takes back. npm 12 asks for them later.
function forgetUnknownKeys (config) {
  const getUnknownConfigs = config.getUnknownConfigs?.bind(config)
  if (getUnknownConfigs) {
    config.getUnknownConfigs = (where) => getUnknownConfigs(where).filter((entry) => entry.where !== 'project')
  }
}

module.exports = { dropUntrusted, dropFilledIn, usesVariable }
