'use strict'
// Talking to safeinstall from a sandbox: one connection for each question, and a line each way.
const net = require('node:net')

// Sends one line, and resolves to all that comes back before safeinstall hangs up.
function exchange (port, line) {
  return new Promise((resolve, reject) => {
    const chunks = []
    const socket = net.connect({ host: '127.0.0.1', port, noDelay: true })
    socket.write(line)
    socket.on('data', (chunk) => chunks.push(chunk))
    socket.on('error', reject)
    socket.on('end', () => resolve(Buffer.concat(chunks).toString()))
  })
}

module.exports = { exchange }
