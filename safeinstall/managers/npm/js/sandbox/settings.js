'use strict'
// Pins the settings that npm's sandbox depends on.
const { patchModule, wrap } = require('../patch.js')
const { job } = require('./job.js')

// Pinned after the command line is parsed, so no flag, variable or file can outrank or swallow them.
patchModule('@npmcli/config/lib/index.js', (Config) => {
  wrap(Config.prototype, 'loadCLI', function (original) {
    original()
    const flags = this.data.get('cli').data
    // The stage is at the real path, and the links that `--prefix` may go through are not here.
    if (Object.hasOwn(flags, 'prefix')) {
      flags.prefix = job.globalPrefix
    }
    Object.assign(flags, job.pins)
  })
})

// Every request goes through our proxy, which wants no headers of its own. Left to itself, an agent that
// npm 10 shares between hosts may repeat those of an earlier request.
patchModule('http-proxy-agent/dist/index.js', ({ HttpProxyAgent }) => {
  wrap(HttpProxyAgent.prototype, 'setRequestProps', function (original, ...args) {
    this.proxyHeaders = {}
    return original(...args)
  })
})
