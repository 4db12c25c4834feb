'use strict'
// `node import.js NAME DEPENDENT ENTRIES` loads the package NAME as code in the folder DEPENDENT would.
// It does so both by `require` and by `import`, since each may have its own entry, unless ENTRIES is `one`.
const Module = require('node:module')
const path = require('node:path')

const PATIENCE_MS = 1500 // How long the package may keep the process alive once it has loaded.

const [name, dependent, entries] = process.argv.splice(2)
// This file need not exist. Node's search for its package.json stops at `node_modules`, short of the dependent's. With
// that one, Node could take the dependent for the package, and every edit of it would outdate the cached probes.
// `import` looks in node_modules/node_modules first, which only the dependent could have made.
const importer = path.join(dependent, 'node_modules/index.js')

// Tells whether the package loaded.
function tryRequire () {
  try {
    Module.createRequire(importer)(name)
    return true
  } catch {
    return false
  }
}

async function tryImport () {
  try {
    // `import()` searches from the file that calls it, so it is compiled as if it were the importer.
    await new Module(importer)._compile(`return import(${JSON.stringify(name)})`, importer)
  } catch {
    // Failing to load is no finding.
  }
}

async function main () {
  const isLoaded = tryRequire()
  if (!isLoaded || entries !== 'one') { // Only `exports` can give `import` another entry.
    await tryImport()
  }
  setTimeout(() => process.exit(), PATIENCE_MS).unref()
}

// An error must not cut short what the package has started.
process.on('uncaughtException', () => {})
main()
