'use strict'
// Notes the flags that the script gave npm, and keeps npm from waiting for a network that is not there.
const { tuneModule, wrap } = require('../patch.js')

const given = { flags: {} }

tuneModule('@npmcli/config/lib/index.js', (Config) => {
  wrap(Config.prototype, 'loadCLI', function (original) {
    original()
    const flags = this.data.get('cli').data
    given.flags = structuredClone({ ...flags })
    Object.assign(flags, { 'update-notifier': false, 'fetch-retries': 0 })
  })
})

module.exports = { given }
