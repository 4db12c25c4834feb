'use strict'
// Asks the installed npm what a command line means, and prints the answer as JSON. Runs no package's code.
// Input: {npm, args, distrust} on stdin, which keeps tokens given as flags out of one more process list.
const fs = require('node:fs')
const path = require('node:path')
const { dropUntrusted, usesVariable } = require('./distrust.js')
const { readJson, workspacesOf } = require('./manifests.js')
const { requireFrom } = require('./patch.js')
const { parseSource } = require('./specs.js')

const request = JSON.parse(fs.readFileSync(0, 'utf8'))
const npm = requireFrom(request.npm)
const Config = npm('@npmcli/config')
const { definitions, shorthands, flatten, nerfDarts } = npm('@npmcli/config/lib/definitions')
const { commands, aliases, deref } = npm('./lib/utils/cmd-list.js')

const SETTINGS = [
  'cache', 'cafile', 'color', 'dry-run', 'extension-file', 'global', 'https-proxy', 'ignore-extension',
  'ignore-scripts', 'json', 'location', 'loglevel', 'node-options', 'nodedir', 'noproxy', 'offline',
  'package-lock-only', 'proxy', 'registry', 'script-shell',
  'install-links', 'install-strategy', 'legacy-peer-deps', 'bin-links', 'allow-scripts',
]
const FILE_LAYERS = ['global', 'user', 'project']

class ProjectConfig extends Config {
  ignored = []

  async loadProjectConfig () {
    await super.loadProjectConfig()
    this.ignored = dropUntrusted(this, () => request.distrust)
  }
}

const realpath = (file) => {
  try {
    return fs.realpathSync(file)
  } catch {
    return path.dirname(file) === file ? file : path.join(realpath(path.dirname(file)), path.basename(file))
  }
}

// The three config files as one, with variables filled in, so that npm's sandbox needs none of them.
const mergeFiles = (config) => {
  const envReplace = npm('@npmcli/config/lib/env-replace.js')
  const fill = (value) => Array.isArray(value) ? value.map(fill)
    : typeof value === 'string' ? envReplace(value, process.env) : value
  const merged = {}
  const fromVariables = []
  for (const layer of FILE_LAYERS) {
    for (const [key, value] of Object.entries(config.data.get(layer).raw ?? {})) {
      merged[fill(key)] = fill(value)
      if (usesVariable(key) || usesVariable(value)) {
        fromVariables.push(fill(key))
      }
    }
  }
  const { stringify } = npm('ini')
  const lines = Object.entries(merged)
    .filter(([, value]) => Array.isArray(value) || typeof value !== 'object')
    .map(([key, value]) => [key, stringify({ [key]: value })])
  return { lines: Object.fromEntries(lines), fromVariables }
}

const specsIn = (value) => Object.entries(value && typeof value === 'object' ? value : {})
  .flatMap(([name, spec]) => typeof spec === 'string' ? [spec] : name === 'peerDependenciesMeta' ? [] : specsIn(spec))

// Follows the project's manifests through `file:` folders, collecting every source that they name.
// `chosen` are the paths that come from the user: the global prefix's links, and the command line.
const survey = (folders, linked, args) => {
  const sources = []
  const seen = new Map()
  const note = (text, where) => {
    if (!/[/:]|^\.|\.(tgz|tar|tar\.gz)$/.test(text)) {
      return // A version range. Most projects have nothing else, and then the parser need not load.
    }
    const source = parseSource(npm('npm-package-arg'), null, text, where)
    if (source && source.type !== 'registry') {
      sources.push(source)
      if (source.type === 'directory') {
        visit(realpath(source.place))
      }
    }
    return source
  }
  const visit = (folder) => {
    if (seen.has(folder) || !fs.existsSync(path.join(folder, 'package.json'))) {
      return
    }
    const pkg = readJson(path.join(folder, 'package.json'))
    const bins = typeof pkg.bin === 'string' ? [pkg.bin] : Object.values(pkg.bin ?? {})
    const needs = [...bins, pkg.directories?.bin, ...specsIn(pkg.patchedDependencies), ...[pkg.man ?? []].flat()]
    seen.set(folder, needs.filter((file) => typeof file === 'string'))
    const { dependencies, devDependencies, optionalDependencies, peerDependencies, overrides, packageExtensions } = pkg
    specsIn([dependencies, devDependencies, optionalDependencies, peerDependencies, overrides, packageExtensions])
      .forEach((text) => note(text, folder))
  }
  folders.concat(linked).forEach(visit)
  const named = args.map((text) => note(text, process.cwd())).filter((each) => ['file', 'directory'].includes(each?.type))
  return { sources, folders: Object.fromEntries(seen), chosen: [...linked, ...named.map(({ place }) => realpath(place))] }
}

// Where the links directly inside a node_modules lead, as `npm link` leaves them.
const linkedFrom = (modules) => {
  let entries
  try {
    entries = fs.readdirSync(modules, { withFileTypes: true })
  } catch {
    return []
  }
  return entries.flatMap((entry) => {
    const file = path.join(modules, entry.name)
    return entry.isSymbolicLink() ? [realpath(file)] : entry.name.startsWith('@') ? linkedFrom(file) : []
  }).filter((folder) => !folder.startsWith(`${modules}/`))
}

const describeNode = () => {
  const prefix = path.dirname(path.dirname(process.execPath))
  if (process.report) {
    process.report.excludeNetwork = true
  }
  return {
    path: process.execPath,
    version: process.versions.node,
    abi: process.versions.modules,
    platform: process.platform,
    arch: process.arch,
    glibc: process.report?.getReport().header.glibcVersionRuntime ?? '',
    headers: fs.existsSync(path.join(prefix, 'include/node/node_api.h')) ? prefix : '',
  }
}

const describe = async () => {
  const argv = [process.execPath, path.join(request.npm, 'bin/npm-cli.js'), ...request.args]
  const env = { ...process.env }
  const config = new ProjectConfig({ npmPath: request.npm, definitions, shorthands, flatten, nerfDarts, argv, env })
  await config.load()
  const [word, ...positional] = config.parsedArgv.remain
  const command = deref(word) ?? null
  const root = realpath(config.localPrefix)
  const globalPrefix = realpath(config.globalPrefix)
  const isGlobal = config.get('global') || config.get('location') === 'global'

  let broken = ''
  const workspaces = isGlobal || request.into ? [] : await workspacesOf(npm, root).catch((error) => {
    broken = [error.message, error.path].filter(Boolean).join(', in ')
    return []
  })
  const takesSpecs = ['install', 'install-test', 'link'].includes(command)
  const own = isGlobal ? [] : [root, ...workspaces.map(realpath), ...linkedFrom(path.join(root, 'node_modules'))]
  const linked = isGlobal || command === 'link' ? linkedFrom(path.join(globalPrefix, 'lib/node_modules')) : []
  const added = takesSpecs ? (isGlobal && !positional.length ? ['.'] : positional) : []
  const found = request.into ? survey([request.into.path], [], request.into.add) : survey(own, linked, added)
  // npm finds a workspace by its path as written, so the links on the way must be staged.
  found.sources.push(...workspaces.filter((place) => place !== realpath(place))
    .map((place) => ({ type: 'directory', place, ref: '' })))

  const all = {}
  for (const layer of [...config.list].reverse()) {
    for (const key of Object.keys(layer).filter((name) => /^(\/\/|@.*:registry$|_)/.test(name))) {
      all[key] = layer[key]
    }
  }
  return {
    word: word ?? null,
    command,
    positional,
    // npm heeds the last two only on the command line: with either in a file, it goes on to install.
    onlyPrints: Boolean(config.get('usage') || config.get('version', 'cli') || config.get('versions', 'cli')),
    root,
    globalPrefix,
    workspaces: workspaces.map(realpath),
    broken,
    ...found,
    settings: Object.fromEntries(SETTINGS.map((key) => [key, config.get(key) ?? null])),
    scoped: all,
    defaultRegistry: definitions.registry.default,
    npmrc: mergeFiles(config),
    ignored: config.ignored,
    words: { ...Object.fromEntries(commands.map((name) => [name, name])), ...aliases },
    switches: Object.keys(definitions).filter((key) => [definitions[key].type].flat().includes(Boolean)),
    options: Object.keys(definitions),
    node: describeNode(),
  }
}

describe().then(
  (answer) => process.stdout.write(JSON.stringify(answer)),
  (error) => process.stdout.write(JSON.stringify({ error: error.message }))
)
