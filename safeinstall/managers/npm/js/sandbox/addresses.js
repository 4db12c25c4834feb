'use strict'
// Every request goes through our proxy, and npm's agent for that forgets a host that is named by its address when it
// starts TLS. Node would then check the certificate for `localhost`. This checks it for the address, as with no proxy.
const net = require('node:net')
const tls = require('node:tls')
const { patchModule, wrap } = require('../patch.js')

patchModule('https-proxy-agent/dist/index.js', ({ HttpsProxyAgent }) => {
  wrap(HttpsProxyAgent.prototype, 'connect', (original, request, options) => {
    const address = options.host?.replace(/^\[(.*)\]$/, '$1')
    if (!net.isIP(address)) {
      return original(request, options)
    }
    const checkServerIdentity = (_name, certificate) => tls.checkServerIdentity(address, certificate)
    return original(request, { ...options, checkServerIdentity })
  })
})
