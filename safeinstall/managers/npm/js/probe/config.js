'use strict'
// Loads the command line, the variables and the .npmrc files with npm's own loader.
const path = require('node:path')
const { dropUntrusted, usesVariable } = require('../distrust.js')
const { request, requireFromNpm } = require('./request.js')

const Config = requireFromNpm('@npmcli/config')
const { definitions, shorthands, flatten, nerfDarts } = requireFromNpm('@npmcli/config/lib/definitions')

const SETTINGS = [
  'cache', 'cafile', 'color', 'dry-run', 'extension-file', 'global', 'https-proxy', 'ignore-extension',
  'ignore-scripts', 'json', 'location', 'loglevel', 'node-options', 'nodedir', 'noproxy', 'offline',
  'package-lock-only', 'proxy', 'registry', 'script-shell',
  'install-links', 'install-strategy', 'legacy-peer-deps', 'bin-links', 'allow-scripts',
]
const FILE_LAYERS = ['global', 'user', 'project'] // The last one wins.
const SCOPED_KEY = /^(\/\/|@.*:registry$|_)/ // Such as `//host/:_authToken`, `@scope:registry` and `_auth`.

// npm's configuration, less what a distrusted project may not set.
class ProjectConfig extends Config {
  ignored = []

  async loadProjectConfig () {
    await super.loadProjectConfig()
    this.ignored = dropUntrusted(this, () => request.distrust)
  }
}

async function loadConfig () {
  const argv = [process.execPath, path.join(request.npm, 'bin/npm-cli.js'), ...request.args]
  const env = { ...process.env }
  const config = new ProjectConfig({ npmPath: request.npm, definitions, shorthands, flatten, nerfDarts, argv, env })
  await config.load()
  return config
}

// Returns the values that safeinstall needs from a loaded configuration.
function describeSettings (config) {
  const settings = {}
  for (const key of SETTINGS) {
    settings[key] = config.get(key) ?? null
  }
  return {
    settings,
    scoped: scopedSettings(config),
    defaultRegistry: definitions.registry.default,
    npmrc: mergeFiles(config),
    ignored: config.ignored,
  }
}

// Returns the names of all of npm's options, and of those that need no value.
function describeOptions () {
  const options = Object.keys(definitions)
  const switches = []
  for (const option of options) {
    const types = [definitions[option].type].flat()
    if (types.includes(Boolean)) {
      switches.push(option)
    }
  }
  return { switches, options }
}

// Returns the scoped registries and the credentials, from every layer.
function scopedSettings (config) {
  const weakestFirst = [...config.list].reverse()
  const scoped = {}
  for (const layer of weakestFirst) {
    for (const [key, value] of Object.entries(layer)) {
      if (SCOPED_KEY.test(key)) {
        scoped[key] = value
      }
    }
  }
  return scoped
}

// Returns the three config files as one, with variables filled in, so that npm's sandbox needs none of them.
// `lines` has the text for each key, and `fromVariables` the keys that used a variable.
function mergeFiles (config) {
  const merged = {}
  const fromVariables = []
  for (const layer of FILE_LAYERS) {
    for (const [rawKey, rawValue] of Object.entries(config.data.get(layer).raw ?? {})) {
      const key = fillVariables(rawKey)
      merged[key] = fillVariables(rawValue)
      if (usesVariable(rawKey) || usesVariable(rawValue)) {
        fromVariables.push(key)
      }
    }
  }
  const ini = requireFromNpm('ini')
  const lines = {}
  for (const [key, value] of Object.entries(merged)) {
    if (Array.isArray(value) || typeof value !== 'object') { // A `[section]` would swallow the lines after it.
      lines[key] = ini.stringify({ [key]: value })
    }
  }
  return { lines, fromVariables }
}

// Returns a setting's key or value with each `${NAME}` replaced.
function fillVariables (value) {
  if (Array.isArray(value)) {
    return value.map(fillVariables)
  }
  if (typeof value !== 'string') {
    return value
  }
  const envReplace = requireFromNpm('@npmcli/config/lib/env-replace.js')
  return envReplace(value, process.env)
}

module.exports = { loadConfig, describeSettings, describeOptions }
