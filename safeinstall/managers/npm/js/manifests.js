'use strict'
// Reading the project as npm does, on the host and again in the stage.
const fs = require('node:fs')
const path = require('node:path')

// The scripts that npm runs when it installs a package from a registry.
const INSTALL_EVENTS = ['preinstall', 'install', 'postinstall']
const BYTE_ORDER_MARK = /^\uFEFF/

// Returns the package.json in `folder`, or an empty one if it cannot be read.
function readManifest (folder) {
  try {
    const file = path.join(folder, 'package.json')
    if (!fs.statSync(file).isFile()) {
      return {} // Reading a pipe or a device may never end.
    }
    const text = fs.readFileSync(file, 'utf8')
    return JSON.parse(text.replace(BYTE_ORDER_MARK, '')) ?? {}
  } catch {
    return {} // npm says what is wrong with it, in its own words.
  }
}

// Returns the folders of the workspaces of the project in `root`.
async function workspacesOf (requireFromNpm, root) {
  const manifest = readManifest(root)
  if (!manifest.workspaces) {
    return []
  }
  const mapWorkspaces = requireFromNpm('@npmcli/map-workspaces')
  const byName = await mapWorkspaces({ cwd: root, pkg: manifest })
  return [...byName.values()]
}

module.exports = { INSTALL_EVENTS, readManifest, workspacesOf }
