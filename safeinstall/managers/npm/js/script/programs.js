'use strict'
// Has safeinstall install the packages that npx, `npm exec` and `npm create` do not find here.
//
// npx asks the registry for the manifest of each, and then installs them in its cache. We install them when it asks,
// answer from what was installed, and link its cache to that.
const fs = require('node:fs')
const path = require('node:path')
const { readManifest } = require('../manifests.js')
const { tuneModule, wrap } = require('../patch.js')
const { askToInstall } = require('./gate.js')

let wanted = [] // The specs that npx has asked about.
let installing = null // Resolves to the folder in which they are installed.

tuneModule('libnpmexec/lib/index.js', (exec, execModule) => {
  wrap(execModule.require('pacote'), 'manifest', findManifest)
  wrap(execModule.require('@npmcli/arborist').prototype, 'reify', linkCache)
  return (options) => {
    wanted = []
    installing = null
    return exec({ ...options, mayInstall: options.yes !== false })
  }
})

async function findManifest (original, spec, options) {
  if (options?.mayInstall === undefined || typeof spec === 'string' || spec.type === 'directory') {
    return original(spec, options)
  }
  if (!options.mayInstall) {
    throw new Error(`${spec.raw} is not installed, and npx was told not to install it`)
  }
  wanted.push(spec)
  installing ??= installWanted()
  const root = await installing
  const manifest = readManifest(path.join(root, 'node_modules', spec.name ?? nameOfUnnamed(root)))
  if (typeof manifest.bin === 'string') {
    manifest.bin = { [path.basename(manifest.name)]: manifest.bin }
  }
  return { ...manifest, _id: `${manifest.name}@${manifest.version}`, _from: spec.raw, _resolved: root }
}

async function installWanted () {
  await new Promise(setImmediate) // npx asks about all of its packages at once, and they belong in one tree.
  const ended = await askToInstall({ command: 'exec', args: wanted.map((spec) => spec.raw), root: null })
  process.stderr.write(ended.stderr)
  if (ended.code !== 0) {
    throw new Error('The packages could not be installed.')
  }
  return ended.root
}

// Returns the name under which a repository or a tarball was installed.
function nameOfUnnamed (root) {
  const names = Object.keys(readManifest(root).dependencies)
  return names.find((name) => !wanted.some((spec) => spec.name === name))
}

async function linkCache (original, options) {
  if (installing === null) {
    return original(options) // It only links a folder of the project.
  }
  const root = await installing
  for (const name of ['node_modules', 'package.json']) {
    fs.rmSync(path.join(this.path, name), { recursive: true, force: true })
  }
  fs.symlinkSync(path.join(root, 'node_modules'), path.join(this.path, 'node_modules'))
  fs.writeFileSync(path.join(this.path, 'package.json'), '{}\n')
}
