'use strict'
// Has a dependency's script come from its own package.json. npm would take it from the registry's metadata or from
// any lockfile, which may say something else. The broker checks the outcome.

const { readManifest } = require('../manifests.js')
const { patchFunction } = require('../patch.js')

const BIN_PREFIX = /^(\.\/)?node_modules\/\.bin\// // npm drops this from a command, as that folder is on PATH.
const FIELDS_IN_VARIABLES = ['name', 'version', 'config', 'engines']

patchFunction('@npmcli/run-script/lib/run-script-pkg.js', (original, options) => {
  if (!options.path.includes('/node_modules/')) {
    return original(options)
  }
  const manifest = readManifest(options.path)
  const pkg = { ...options.pkg, scripts: commandsIn(manifest) }
  for (const field of FIELDS_IN_VARIABLES) {
    if (pkg[field] !== undefined) {
      pkg[field] = manifest[field]
    }
  }
  return original({ ...options, pkg })
})

function commandsIn (manifest) {
  const commands = {}
  for (const [event, command] of Object.entries(manifest.scripts ?? {})) {
    if (typeof command === 'string') {
      commands[event] = command.replace(BIN_PREFIX, '')
    }
  }
  return commands
}
