'use strict'
// Loads one package as its dependent would, both by `require` and by `import`, since each may have its own entry.
const { createRequire } = require('node:module')
const path = require('node:path')
const vm = require('node:vm')

const PATIENCE_MS = 1500

const [name, dependent] = process.argv.splice(2)
const filename = path.join(dependent, 'index.js')

// Failing to load is no finding, and must not cut short what the package has started.
process.on('uncaughtException', () => {})
try {
  createRequire(filename)(name)
} catch {}
const options = { filename, importModuleDynamically: vm.constants?.USE_MAIN_CONTEXT_DEFAULT_LOADER }
new vm.Script(`import(${JSON.stringify(name)})`, options).runInThisContext()
  .catch(() => {})
  .then(() => setTimeout(() => process.exit(), PATIENCE_MS).unref())
