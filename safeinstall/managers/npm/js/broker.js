'use strict'
// One question to the broker, and its answer: a line of JSON each way.
const net = require('node:net')

module.exports = (port) => (op, request) => new Promise((resolve, reject) => {
  const chunks = []
  const socket = net.connect({ host: '127.0.0.1', port, noDelay: true })
  socket.write(`${JSON.stringify({ op, ...request })}\n`)
  socket.on('data', (chunk) => chunks.push(chunk))
  socket.on('error', reject)
  socket.on('end', () => {
    const text = Buffer.concat(chunks).toString()
    const answer = text.endsWith('\n') ? JSON.parse(text) : { refused: 'safeinstall ended the install' }
    if (answer.refused) {
      reject(Object.assign(new Error(answer.refused), { code: 'ESAFEINSTALL' }))
    } else {
      resolve(answer)
    }
  })
})
