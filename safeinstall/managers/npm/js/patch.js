'use strict'
// Changes npm's own modules as they load, so that nested copies are covered too, and tells which changes failed.
//
// A patch names its file by the end of its path: `pacote/lib/git.js` for a library, `lib/npm.js` for npm itself.
const Module = require('node:module')

const MODULES_FOLDER = '/node_modules/'
const PACKAGE_NAME = /^(@[^/]+\/)?[^/]+/

const patches = []
let isConfirmed = false

// Calls `change(exports, module)` once `file` has loaded. What it returns, if anything, replaces the exports.
function patchModule (file, change) {
  patches.push({ file, change, isRequired: true, appliedTo: new Set() })
}

// Like `patchModule`, for a change that only buys speed. npm may run without it.
function tuneModule (file, change) {
  patches.push({ file, change, isRequired: false, appliedTo: new Set() })
}

// Puts `wrapper(original, ...args)` in the place of the function that `file` exports.
function patchFunction (file, wrapper) {
  patchModule(file, (original) => {
    expectFunction(original, file)
    const replacement = (...args) => wrapper(original, ...args)
    return Object.assign(replacement, original)
  })
}

// Puts `wrapper(original, ...args)` in a method's place. Both get the method's `this`.
function wrap (owner, name, wrapper) {
  const original = owner[name]
  expectFunction(original, name)
  owner[name] = function (...args) {
    return wrapper.call(this, original.bind(this), ...args)
  }
  // `util.promisify` learns from this symbol of Node's how to name a call's results. Others are not copied, since
  // `promisify.custom` would lead past the wrapper.
  for (const symbol of Object.getOwnPropertySymbols(original)) {
    if (symbol.description === 'customPromisifyArgs') {
      Object.defineProperty(owner[name], symbol, { value: original[symbol] })
    }
  }
}

function expectFunction (value, name) {
  if (typeof value !== 'function') {
    throw new Error(`safeinstall does not know this npm: it has no function ${String(name)}`)
  }
}

// Returns the names of the required patches that are not in place once `entries` have loaded.
//
// `entries` are modules that npm itself loads, and that bring in the patched files. Loading each file by its own
// path would prove nothing, since npm may have moved on to another file and left that one behind.
function findMissingPatches (requireFromNpm, entries) {
  const missing = new Set()
  for (const entry of entries) {
    try {
      requireFromNpm(entry)
    } catch (error) {
      // Thrown any further, this would reach npm's own handler, which lets npm run on while it prints.
      missing.add(`${entry} (${error?.code ?? error?.name})`)
    }
  }
  const libraries = loadedLibraries()
  for (const patch of patches) {
    if (patch.isRequired && !isInPlace(patch, libraries)) {
      missing.add(patch.file)
    }
  }
  isConfirmed = true
  return [...missing]
}

// Returns the name and folder of each package that has been loaded. npm may hold several copies of one.
function loadedLibraries () {
  const byFolder = new Map()
  for (const filename of Object.keys(Module._cache)) {
    const start = filename.lastIndexOf(MODULES_FOLDER)
    if (start !== -1) {
      const modules = filename.slice(0, start + MODULES_FOLDER.length)
      const [name] = filename.slice(modules.length).match(PACKAGE_NAME)
      byFolder.set(modules + name, { name, modules })
    }
  }
  return [...byFolder.values()]
}

// Tells whether a patch has been applied, and to every loaded copy of its library.
function isInPlace (patch, libraries) {
  for (const { name, modules } of libraries) {
    if (patch.file.startsWith(`${name}/`) && !patch.appliedTo.has(modules + patch.file)) {
      return false
    }
  }
  return patch.appliedTo.size > 0
}

function apply (patch, loaded, filename) {
  try {
    loaded.exports = patch.change(loaded.exports, loaded) ?? loaded.exports
    patch.appliedTo.add(filename)
  } catch (error) {
    // `findMissingPatches` reports an early failure. A copy that loads after it must fail to load.
    if (patch.isRequired && isConfirmed) {
      throw error
    }
  }
}

const compile = Module.prototype._compile
Module.prototype._compile = function (source, filename, ...rest) {
  const result = compile.call(this, source, filename, ...rest)
  for (const patch of patches) {
    if (filename.endsWith(`/${patch.file}`)) {
      apply(patch, this, filename)
    }
  }
  return result
}

module.exports = { patchModule, patchFunction, tuneModule, wrap, findMissingPatches }
