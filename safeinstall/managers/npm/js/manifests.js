'use strict'
// Reading the project as npm does, on the host and again in the stage.
const fs = require('node:fs')
const path = require('node:path')

const readJson = (file) => {
  try {
    return JSON.parse(fs.readFileSync(file, 'utf8').replace(/^\uFEFF/, '')) ?? {}
  } catch {
    return {} // npm says what is wrong with it, in its own words.
  }
}

const workspacesOf = async (npm, root) => {
  const pkg = readJson(path.join(root, 'package.json'))
  return pkg.workspaces ? [...(await npm('@npmcli/map-workspaces')({ cwd: root, pkg })).values()] : []
}

module.exports = { readJson, workspacesOf }
