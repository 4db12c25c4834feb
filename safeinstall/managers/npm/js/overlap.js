'use strict'
// On two cores npm runs one script at a time, and a traced script spends half of its time waiting for its
// tracer. So a second may run beside it, as on more cores, unless their order could show in the result.
const os = require('node:os')
const { onLoad } = require('./patch.js')

const LEAST_MEMORY = 4 * 2 ** 30
const running = new Set()
let sharing = null // While scripts may overlap: by folder, the packages whose scripts can write nowhere else.

const needs = (node, other) => {
  const reached = new Set([node])
  for (const each of reached) {
    for (const { to } of each.edgesOut.values()) {
      reached.add(to?.target ?? to ?? node)
    }
  }
  return reached.has(other)
}

const areIndependent = (one, other) => one && other && !needs(one, other) && !needs(other, one)

onLoad('promise-call-limit/dist/commonjs/index.js', ({ callLimit }) => ({
  callLimit: (queue, options) => callLimit(queue, sharing ? { ...options, limit: options?.limit ?? 2 } : options),
}))

// Calls `build`, in which npm runs the scripts of `nodes`. Those in the folders `alone` may write elsewhere too.
const overlapping = async (nodes, alone, build) => {
  if (os.availableParallelism() === 2 && os.totalmem() >= LEAST_MEMORY) {
    sharing = new Map(nodes.filter((node) => !alone.includes(node.path)).map((node) => [node.path, node]))
  }
  return build().finally(() => { sharing = null })
}

// Calls `run` once the earlier scripts that could matter to the one in `folder` have ended.
const inTurn = (folder, run) => {
  if (!sharing) {
    return run()
  }
  const node = sharing.get(folder)
  const earlier = [...running].filter((other) => !areIndependent(node, other.node))
  const script = { node, done: Promise.allSettled(earlier.map((other) => other.done)).then(run) }
  running.add(script)
  return script.done.finally(() => running.delete(script))
}

module.exports = { overlapping, inTurn }
