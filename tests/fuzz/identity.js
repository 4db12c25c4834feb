'use strict'
// `node identity.js NPM SPECS` reads a lockfile entry from each line, and prints how we and how npm read it.
const path = require('node:path')
const readline = require('node:readline')

const [npmRoot, specsFile] = process.argv.slice(2)
const npa = require(path.join(npmRoot, 'node_modules/npm-package-arg'))
const { lockedSource } = require(specsFile)

// Returns what npm would fetch, given the spec that it puts together for the entry.
function npmsReading (node) {
  let spec
  try {
    spec = npa(`${node.packageName}@${node.resolved || node.version}`, '/app')
    spec = spec.subSpec ?? spec
    if (spec.type === 'remote') {
      const { protocol, host, pathname, search } = new URL(spec.fetchSpec)
      return { type: 'url', origin: `${protocol}//${host}`, path: pathname, query: search }
    }
  } catch {
    return null
  }
  return { type: spec.registry ? 'registry' : spec.type, name: spec.name ?? '' }
}

readline.createInterface({ input: process.stdin }).on('line', (line) => {
  const node = { ...JSON.parse(line), root: { path: '/app' } }
  console.log(JSON.stringify({ ours: lockedSource(() => npa, node), npm: npmsReading(node) }))
})
