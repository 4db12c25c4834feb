'use strict'
// A script's line to safeinstall, which answers once it has carried an install out.
const fs = require('node:fs')
const { exchange } = require('../exchange.js')
const { given } = require('./settings.js')

const PORT_FILE = '/run/safeinstall/nested-port'

const hasGate = fs.existsSync(PORT_FILE)
const variables = { ...process.env } // Before npm adds its own.

// Resolves to `{code, stdout, stderr, root, isDeclined}`.
// With no `root`, safeinstall picks one, for a program that is run once.
async function askToInstall ({ command, args, root }) {
  const request = { command, args, root, cwd: process.cwd(), flags: given.flags, variables }
  const port = Number(fs.readFileSync(PORT_FILE, 'utf8'))
  return JSON.parse(await exchange(port, `${JSON.stringify(request)}\n`))
}

module.exports = { hasGate, askToInstall }
