'use strict'
// Loads one package as its dependent would, both by `require` and by `import`, since each may have its own entry.
const Module = require('node:module')
const path = require('node:path')

const PATIENCE_MS = 1500

const [name, dependent] = process.argv.splice(2)
const filename = path.join(dependent, 'index.js')

// Failing to load is no finding, and must not cut short what the package has started.
process.on('uncaughtException', () => {})
try {
  Module.createRequire(filename)(name)
} catch {}
new Module(filename)._compile(`return import(${JSON.stringify(name)})`, filename)
  .catch(() => {})
  .then(() => setTimeout(() => process.exit(), PATIENCE_MS).unref())
