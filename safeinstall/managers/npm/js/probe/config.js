'use strict'
// Loads the command line, the variables and the .npmrc files with npm's own loader.
const fs = require('node:fs')
const path = require('node:path')
const { dropUntrusted, dropFilledIn, usesVariable } = require('../distrust.js')
const { request, requireFromNpm } = require('./request.js')

const Config = requireFromNpm('@npmcli/config')
const { definitions, shorthands, flatten, nerfDarts } = requireFromNpm('@npmcli/config/lib/definitions')

const SETTINGS = [
  'ca', 'cache', 'cafile', 'color', 'dry-run', 'extension-file', 'global', 'https-proxy', 'ignore-extension',
  'ignore-scripts', 'json', 'location', 'loglevel', 'node-options', 'nodedir', 'noproxy', 'offline',
  'package-lock-only', 'proxy', 'registry', 'script-shell', 'strict-ssl',
  'install-links', 'install-strategy', 'legacy-peer-deps', 'bin-links', 'allow-scripts',
]
const FILE_LAYERS = ['global', 'user', 'project'] // The last one wins.
const SCOPED_KEY = /^(\/\/|@.*:registry$|_)/ // Such as `//host/:_authToken`, `@scope:registry` and `_auth`.
const VARIABLE = /\$\{([^${}?]+)\??\}/g
const HAS_VALUE = /=\s*[^=\s]/ // Base64 ends in `=` too.
const SHORTEST_SECRET = 6

// npm's configuration, less what a distrusted project may not set.
class ProjectConfig extends Config {
  ignored = []

  async loadProjectConfig () {
    await super.loadProjectConfig()
    this.ignored = dropUntrusted(this, () => request.distrust, request.readingFor?.harmless)
    if (request.readingFor?.fills_variables === false) {
      dropFilledIn(this)
    }
  }
}

async function loadConfig () {
  const argv = [process.execPath, path.join(request.npm, 'bin/npm-cli.js'), ...request.args]
  delete process.env.SAFEINSTALL_KEY // So that no .npmrc can name it.
  const env = { ...process.env }
  const config = new ProjectConfig({ npmPath: request.npm, definitions, shorthands, flatten, nerfDarts, argv, env })
  try {
    await config.load()
  } catch (error) {
    throw new Error(withVariablesUnfilled(error.message, config))
  }
  return config
}

// Returns one of npm's messages with `${NAME}` in place of each value that a config file took from a variable.
function withVariablesUnfilled (message, config) {
  for (const name of variablesUsed(config)) {
    const value = process.env[name] ?? ''
    if (value.length >= SHORTEST_SECRET) {
      message = message.replaceAll(value, () => '${' + name + '}')
    }
  }
  return message
}

// Returns the names of the variables that the config files use.
function variablesUsed (config) {
  const written = JSON.stringify(FILE_LAYERS.map((layer) => config.data.get(layer).raw))
  return Array.from(written.matchAll(VARIABLE), (match) => match[1])
}

// Returns the values that safeinstall needs from a loaded configuration.
function describeSettings (config) {
  const settings = {}
  for (const key of SETTINGS) {
    settings[key] = config.get(key) ?? null
  }
  settings.registry = withUsualHost(settings.registry)
  settings.loglevelLayer = config.find('loglevel')
  return {
    settings,
    scoped: scopedSettings(config),
    defaultRegistry: definitions.registry.default,
    npmrc: { ...mergeFiles(config), bareKeys: bareKeys(config), variablesUsed: variablesUsed(config) },
    files: ['global', 'user'].map((layer) => config.data.get(layer).source),
    given: givenValues(config),
    exported: Object.fromEntries(Object.entries(config.env).filter(([name]) => name.startsWith('npm_config_'))),
    ignored: config.ignored,
  }
}

// Returns a registry's address with the host that npm will really ask for: `127.1` in full, and a name in Punycode.
function withUsualHost (address) {
  try {
    const url = new URL(address)
    return address.includes(url.hostname) ? address : url.href
  } catch {
    return address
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
        scoped[key] = key.endsWith(':registry') ? withUsualHost(value) : value
      }
    }
  }
  return scoped
}

// Returns each key and text that the user or the project has set, also where a later layer overrides it.
function givenValues (config) {
  const given = []
  for (const layer of ['builtin', ...FILE_LAYERS, 'env', 'cli']) {
    for (const [key, values] of Object.entries(config.data.get(layer).data)) {
      for (const value of [values].flat()) {
        if (typeof value === 'string') {
          given.push([key, value])
        }
      }
    }
  }
  return given
}

// Returns the keys that stand alone on their line. npm reads such a line as `key=true`, whatever it holds.
function bareKeys (config) {
  const bare = []
  for (const layer of FILE_LAYERS) {
    const { source, raw } = config.data.get(layer)
    const hasUndefinedKey = Object.keys(raw ?? {}).some((key) => !definitions[key])
    if (hasUndefinedKey && fs.statSync(source).isFile()) { // A pipe cannot be read a second time.
      const lines = fs.readFileSync(source, 'utf8').split(/[\r\n]+/)
      const withoutValue = lines.filter((line) => !HAS_VALUE.test(line))
      bare.push(...Object.keys(requireFromNpm('ini').parse(withoutValue.join('\n'))).map(fillVariables))
    }
  }
  return bare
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
