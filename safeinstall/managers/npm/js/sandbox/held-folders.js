'use strict'
// Under the landlock backend, each of npm's file calls is a trip to the supervisor, which would double an install's
// time. But an open or a mkdir that carries a certain bit goes straight to the kernel, where Landlock alone judges it.
// It must then name the file as the host does, which we can by way of a folder that we hold open.
//
// We hold the folders where nearly all calls go, and no link can lead out: the caches, a package that is being
// unpacked and a new node_modules. direct-files.js makes the calls.
const fs = require('node:fs')

const DIRECT = Number(process.env.SAFEINSTALL_DIRECT_BIT ?? 0) // The other backends set none.
delete process.env.SAFEINSTALL_DIRECT_BIT

const { O_RDONLY, O_DIRECTORY } = fs.constants

const heldFolders = new Map() // By path, the descriptor of each.
let newFolder = null // {path, release}, once one is chosen. `release` is null until it exists and is held.

// Has the calls below a folder go straight to the kernel, until the returned function is called.
function holdFolder (folder) {
  if (!DIRECT || heldFolders.has(folder)) {
    return () => {}
  }
  try {
    heldFolders.set(folder, fs.openSync(folder, O_RDONLY | O_DIRECTORY))
  } catch {
    return () => {}
  }
  return () => {
    fs.closeSync(heldFolders.get(folder))
    heldFolders.delete(folder)
  }
}

// Holds a folder that is empty or missing now, from when npm first makes a folder in it until it makes any link.
function holdWhileFreeOfLinks (folder) {
  releaseNewFolder()
  if (DIRECT && (!fs.existsSync(folder) || fs.readdirSync(folder).length === 0)) {
    newFolder = { path: folder, release: null }
  }
}

function releaseNewFolder () {
  newFolder?.release?.()
  newFolder = null
}

// Holds the new folder if `path`, which has just been made, lies in it.
function holdNewFolderIfAround (path) {
  if (newFolder && !newFolder.release && String(path).startsWith(`${newFolder.path}/`)) {
    newFolder.release = holdFolder(newFolder.path)
  }
}

// Returns the kernel's way to a path, or null unless it lies in a held folder.
function directPath (path) {
  if (typeof path !== 'string' || path.includes('/../')) {
    return null
  }
  for (let end = path.length; end > 0; end = path.lastIndexOf('/', end - 1)) {
    const descriptor = heldFolders.get(path.slice(0, end))
    if (descriptor !== undefined) {
      return `/proc/self/fd/${descriptor}/.${path.slice(end)}`
    }
  }
  return null
}

function isHeld (folder) {
  return heldFolders.has(folder)
}

module.exports = {
  DIRECT,
  IS_SUPERVISED: DIRECT !== 0,
  directPath,
  holdFolder,
  holdNewFolderIfAround,
  holdWhileFreeOfLinks,
  isHeld,
  releaseNewFolder,
}
