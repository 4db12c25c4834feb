'use strict'
// Following symbolic links, since a sandbox shows each folder at its real path.
const fs = require('node:fs')
const path = require('node:path')

// Returns a path with its links resolved, as far as it exists.
function realpath (file) {
  try {
    return fs.realpathSync(file)
  } catch {
    const parent = path.dirname(file)
    if (parent === file) {
      return file
    }
    return path.join(realpath(parent), path.basename(file))
  }
}

// Returns the linked folders of the project in `root`. A node_modules that is itself a link is someone else's, and
// npm replaces it.
function linkedIntoProject (root) {
  const modules = path.join(root, 'node_modules')
  return realpath(modules) === modules ? linkedFolders(modules) : []
}

// Returns the folders outside a node_modules that the links directly inside it lead to, as `npm link` leaves them.
function linkedFolders (modules) {
  let entries
  try {
    entries = fs.readdirSync(modules, { withFileTypes: true })
  } catch {
    return []
  }
  const folders = []
  for (const entry of entries) {
    const file = path.join(modules, entry.name)
    if (entry.isSymbolicLink()) {
      folders.push(realpath(file))
    } else if (entry.name.startsWith('@')) {
      folders.push(...linkedFolders(file))
    }
  }
  return folders.filter((folder) => !folder.startsWith(`${modules}/`))
}

module.exports = { realpath, linkedFolders, linkedIntoProject }
