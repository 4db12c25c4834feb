'use strict'
// Changes npm's own modules as they load, so nothing is loaded early and nested copies are covered too.
const Module = require('node:module')
const path = require('node:path')

const waiting = []

const compile = Module.prototype._compile
Module.prototype._compile = function (source, filename, ...rest) {
  const result = compile.call(this, source, filename, ...rest)
  for (const { suffix, change } of waiting) {
    if (filename.endsWith(suffix)) {
      this.exports = change(this.exports, this) ?? this.exports
    }
  }
  return result
}

// `change` gets the exports of every module whose path ends in `file`, and may return others.
const onLoad = (file, change) => waiting.push({ suffix: `/${file}`, change })

// Puts `wrapper(original, ...args)` in a method's place. A missing method means an npm that we don't know.
const wrap = (owner, name, wrapper) => {
  const original = owner[name]
  if (typeof original !== 'function') {
    throw new Error(`safeinstall does not know this npm: it has no ${String(name)}`)
  }
  owner[name] = function (...args) {
    return wrapper.call(this, original.bind(this), ...args)
  }
}

const requireFrom = (npmRoot) => Module.createRequire(path.join(npmRoot, 'package.json'))

module.exports = { onLoad, wrap, requireFrom }
