'use strict'
// Hands safeinstall the two installs that other commands make on their way: filling npx's cache, and relinking
// workspaces. Any other is refused.
const fs = require('node:fs')
const path = require('node:path')
const { patchFunction, patchModule, wrap } = require('../patch.js')
const { ask, refuseOnHost, runSafeinstall } = require('./callbacks.js')
const { current } = require('./job.js')

let hasJustInstalled = false

patchModule('@npmcli/arborist/lib/arborist/index.js', (Arborist) => {
  wrap(Arborist.prototype, 'reify', function (_original, { add, installLinks, allowDirectory } = {}) {
    const { npxCache, dryRun, packageLockOnly } = this.options
    if (!npxCache || !isNpxFolder(this.path, npxCache)) {
      refuseOnHost('install packages', 'Run `npm install` for that step.')
    }
    return fillNpxFolder(this.path, add, { installLinks, allowDirectory, dryRun, packageLockOnly })
  })

  wrap(Arborist.prototype, 'rebuild', () => {
    refuseOnHost('run install scripts', 'Run `npm rebuild` for that step.')
  })
})

patchFunction('libnpmexec/lib/run-script.js', async (original, options) => {
  if (!hasJustInstalled) {
    await screen(findNpxFolder(options.binPaths, options.flatOptions.npxCache), options.binPaths)
  }
  return original(options)
})

// `version -w` and `init -w` end by relinking the workspaces, which is what `npm update` does.
patchFunction('lib/utils/update-workspaces.js', async (_original, { flatOptions, localPrefix, workspaces }) => {
  if (flatOptions.workspacesUpdate && workspaces.length > 0) {
    const args = ['npm', 'update', '--prefix', localPrefix, '--no-audit', '--no-fund', '--', ...workspaces]
    const afterFailure =
      `safeinstall: that was only the relinking. What \`npm ${current.command}\` had already written stays.\n` +
      'To finish, deal with the above and run `npm install`.\n'
    await runSafeinstall(args, { variables: flagsAsVariables(), afterFailure })
  }
})

function fillNpxFolder (folder, add, options) {
  const npxTarget = { path: fs.realpathSync(folder), add, options, picked: current.passedOver }
  hasJustInstalled = true
  return runSafeinstall(['--handed-over', JSON.stringify(npxTarget), 'npm', ...process.argv.slice(2)])
}

// Has safeinstall look at what npx installed in `folder` earlier, which may since have been denied or reported as
// malware, and tell of the versions that were passed over. With no folder, the program is the project's or a global one.
async function screen (folder, binPaths) {
  const isGlobal = !folder && binPaths.length > 0 // It was taken whatever version the cooldown led to.
  const picked = isGlobal ? [] : current.passedOver
  if (!folder && picked.length === 0) {
    return
  }
  const { config } = current
  const silent = config.flat.silent === true && config.find('loglevel') !== 'project'
  const question = { root: config.localPrefix, folder: folder ?? '', picked, silent }
  if (ask('screen', question).needs_gate) {
    await fillNpxFolder(folder, [], { dryRun: false, packageLockOnly: false })
  }
}

// Tells whether `folder` is one of those in which npx keeps a program and its dependencies.
function isNpxFolder (folder, npxCache) {
  return path.dirname(folder) === path.resolve(npxCache)
}

// Returns the folder of npx's cache that one of these `node_modules/.bin` lies in, or null.
function findNpxFolder (binPaths, npxCache) {
  for (const binPath of binPaths) {
    const folder = path.resolve(binPath, '../..')
    if (isNpxFolder(folder, npxCache)) {
      return folder
    }
  }
  return null
}

// Returns the command line's settings, such as --ignore-scripts, as variables that give a second npm the same.
// Those that choose workspaces are left out.
function flagsAsVariables () {
  const variables = {}
  for (const [key, value] of Object.entries(current.config.data.get('cli').data)) {
    if (!key.includes('workspace') && value !== null) {
      variables[`npm_config_${key}`] = [value].flat().join('\n\n') // An empty line parts the items of a list.
    }
  }
  return variables
}
