'use strict'
// Under the landlock backend, sends npm's file calls in a held folder straight to the kernel: see held-folders.js.
// Any other call, and any that fails in an unusual way, goes to the supervisor.
const fs = require('node:fs')
const { dirname } = require('node:path')
const { wrap } = require('../patch.js')
const { DIRECT, directPath, holdNewFolderIfAround, isHeld, releaseNewFolder } = require('./held-folders.js')
const { withoutStacks } = require('./stacks.js')

const { O_RDONLY, O_WRONLY, O_CREAT, O_EXCL, O_TRUNC, O_DIRECTORY, O_NOFOLLOW, F_OK, R_OK } = fs.constants
const O_PATH = 0o10000000
const USUAL_ERRORS = ['ENOENT', 'EEXIST']
const { closeSync, fstatSync, mkdirSync, openSync } = fs

// Has `directly` make the synchronous call `name`, given the direct path, if `suits` accepts its other arguments.
function shortCut (name, suits, directly) {
  wrap(fs, name, (original, path, ...args) => {
    const direct = directPath(path)
    if (!direct || !suits(...args)) {
      return original(path, ...args)
    }
    try {
      return withoutStacks(() => directly(direct, ...args))
    } catch (error) {
      if (!USUAL_ERRORS.includes(error.code)) {
        return original(path, ...args)
      }
      if (args[0]?.throwIfNoEntry === false) {
        return undefined
      }
      const syscall = name.endsWith('FileSync') ? 'open' : name.replace('Sync', '')
      const message = error.message.replace(/, \w+ '.*/s, () => `, ${syscall} '${path}'`)
      throw Object.assign(error, { message, path, syscall })
    }
  })
}

function withOpenFile (direct, flags, use) {
  const descriptor = openSync(direct, flags | DIRECT)
  try {
    return use(descriptor)
  } finally {
    closeSync(descriptor)
  }
}

// Returns the first folder that it made, as Node does, or undefined if the folder was there.
function makeFolders (path, mode) {
  const direct = directPath(path)
  try {
    withoutStacks(() => mkdirSync(direct, mode | DIRECT))
    return path
  } catch (error) {
    if (error.code === 'EEXIST') {
      return withOpenFile(direct, O_PATH | O_DIRECTORY, () => undefined)
    }
    if (error.code !== 'ENOENT' || isHeld(path)) {
      throw error
    }
  }
  const first = makeFolders(dirname(path), mode)
  mkdirSync(direct, mode | DIRECT)
  return first ?? path
}

function takeShortCuts () {
  const always = () => true
  const { readFileSync, writeFileSync } = fs
  const asNumber = (flags) => (flags === 'r' ? O_RDONLY : flags)

  // The kernel is never let truncate, since the first versions of Landlock would not see that.
  shortCut('openSync', (flags) => Number.isInteger(asNumber(flags)) && (flags & (O_TRUNC | O_EXCL)) !== O_TRUNC,
    (direct, flags, mode) => openSync(direct, (asNumber(flags) & ~O_TRUNC) | DIRECT, mode))
  shortCut('statSync', always,
    (direct, options) => withOpenFile(direct, O_PATH, (file) => fstatSync(file, options)))
  shortCut('lstatSync', always,
    (direct, options) => withOpenFile(direct, O_PATH | O_NOFOLLOW, (file) => fstatSync(file, options)))
  shortCut('accessSync', (mode = F_OK) => mode === F_OK || mode === R_OK,
    (direct, mode) => withOpenFile(direct, mode === R_OK ? O_RDONLY : O_PATH, () => undefined))
  shortCut('readFileSync', (options) => options?.flag === undefined,
    (direct, options) => withOpenFile(direct, O_RDONLY, (file) => readFileSync(file, options)))
  shortCut('writeFileSync', (_data, options) => options?.flag === 'wx' && options.mode === undefined,
    (direct, data, options) => withOpenFile(direct, O_WRONLY | O_CREAT | O_EXCL, (file) => writeFileSync(file, data, options)))
  shortCut('mkdirSync', Number.isInteger,
    (direct, mode) => mkdirSync(direct, mode | DIRECT))

  wrap(fs, 'mkdirSync', (original, path, options) => {
    if (!options?.recursive || !directPath(path)) {
      const made = original(path, options)
      holdNewFolderIfAround(path)
      return made
    }
    try {
      return makeFolders(path, options.mode ?? 0o777)
    } catch {
      return original(path, options)
    }
  })
  wrap(fs, 'existsSync', (original, path) => {
    if (!directPath(path)) {
      return original(path)
    }
    try {
      return fs.statSync(path, { throwIfNoEntry: false }) !== undefined
    } catch {
      return false
    }
  })
  // quick-fs.js does the same for the calls that take a callback.
  for (const name of ['access', 'mkdir', 'readFile', 'writeFile']) {
    wrap(fs.promises, name, async (original, path, ...args) => {
      const isStream = name === 'writeFile' && typeof args[0] !== 'string' && !Buffer.isBuffer(args[0])
      // Any mkdir may be the one that makes the new node_modules, which `mkdirSync` then holds.
      const isAtOnce = name === 'mkdir' || (directPath(path) && !isStream)
      return isAtOnce ? fs[`${name}Sync`](path, ...args) : original(path, ...args)
    })
  }
  for (const [owner, name] of [[fs, 'symlink'], [fs, 'symlinkSync'], [fs.promises, 'symlink']]) {
    wrap(owner, name, (original, ...args) => {
      releaseNewFolder()
      return original(...args)
    })
  }
}

if (DIRECT) {
  takeShortCuts()
}
