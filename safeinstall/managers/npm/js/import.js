'use strict'
// Loads one package as its dependent would, both by `require` and by `import`, since each may have its own entry.
const Module = require('node:module')
const path = require('node:path')

const PATIENCE_MS = 1500

const [name, dependent, entries] = process.argv.splice(2)
const filename = path.join(dependent, 'index.js')

const load = async () => {
  try {
    Module.createRequire(filename)(name)
    if (entries === 'one') {
      return // Only `exports` can give `import` another entry.
    }
  } catch {}
  await new Module(filename)._compile(`return import(${JSON.stringify(name)})`, filename)
}

// Failing to load is no finding, and must not cut short what the package has started.
process.on('uncaughtException', () => {})
load().catch(() => {}).then(() => setTimeout(() => process.exit(), PATIENCE_MS).unref())
