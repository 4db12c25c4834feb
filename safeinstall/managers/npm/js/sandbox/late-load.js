'use strict'
// pacote loads sigstore, which takes a twentieth of an install with nothing to do, though it needs that only to check
// attestations. Here it is loaded when it is first used.
const Module = require('node:module')
const { wrap } = require('../patch.js')

wrap(Module.prototype, 'require', function (original, name) {
  if (name !== 'sigstore' || !this.filename?.endsWith('/pacote/lib/registry.js')) {
    return original(name)
  }
  return new Proxy({}, { get: (_, key) => original(name)[key] })
})
