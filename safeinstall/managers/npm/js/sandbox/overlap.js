'use strict'
// On two cores npm runs one script at a time, and most scripts keep one core busy at best. So a second may run beside
// it, as on more cores, unless their order could show in the result.
//
// On any number of cores, npm hears of a failure only once the scripts beside it have ended. It would remove their
// files under them, and they would be judged for that.
const os = require('node:os')
const { tuneModule } = require('../patch.js')

const LEAST_MEMORY = 4 * 2 ** 30
const MOST_RUNNING = 2
const MOST_STARTED = 8 // The rest of these wait, so that one which must wait for another keeps no core idle.

const started = new Set()
const waitingForCore = []
let running = 0
let hasFailed = false
let isBuilding = false
let selfContained = null // While scripts may overlap: by folder, the packages whose scripts can write nowhere else.

tuneModule('promise-call-limit/dist/commonjs/index.js', (original) => {
  function callLimit (queue, options) {
    if (!isBuilding) {
      return original.callLimit(queue, options)
    }
    const chosen = selfContained ? { ...options, limit: options?.limit ?? MOST_STARTED } : options
    return failingLate(queue, (steps) => original.callLimit(steps, chosen))
  }
  return { callLimit }
})

// Has `runAll` run the steps. None starts after one has failed, and that failure is thrown when all have ended.
async function failingLate (steps, runAll) {
  const failures = []
  const results = await runAll(steps.map((step) => async () => {
    try {
      return failures.length === 0 ? await step() : undefined
    } catch (error) {
      failures.push(error)
      hasFailed = true
    }
  }))
  if (failures.length > 0) {
    throw failures[0]
  }
  return results
}

// Calls `build`, in which npm runs the scripts of `nodes`. Those in the folders `alone` may write elsewhere too.
async function withOverlap (nodes, alone, build) {
  if (os.availableParallelism() === 2 && os.totalmem() >= LEAST_MEMORY) {
    selfContained = new Map()
    for (const node of nodes) {
      if (!alone.includes(node.path)) {
        selfContained.set(node.path, node)
      }
    }
  }
  isBuilding = true
  hasFailed = false
  try {
    return await build()
  } finally {
    isBuilding = false
    selfContained = null
  }
}

// Calls `run` once the earlier scripts that could matter to the one in `folder` have ended.
async function inTurn (folder, run) {
  if (!selfContained) {
    return run()
  }
  const node = selfContained.get(folder)
  const earlier = []
  for (const other of started) {
    if (!areIndependent(node, other.node)) {
      earlier.push(other.done)
    }
  }
  const script = { node, done: Promise.allSettled(earlier).then(() => onFreeCore(run)) }
  started.add(script)
  try {
    return await script.done
  } finally {
    started.delete(script)
  }
}

async function onFreeCore (run) {
  while (running >= MOST_RUNNING) {
    await new Promise((resolve) => waitingForCore.push(resolve))
  }
  running++
  try {
    await new Promise(setImmediate) // By then npm has heard how the script before has ended.
    if (hasFailed) {
      throw new Error('an earlier script has failed')
    }
    return await run()
  } finally {
    running--
    waitingForCore.shift()?.()
  }
}

// Tells whether two packages' scripts may overlap. One that is not self-contained is undefined here.
function areIndependent (one, other) {
  if (!one || !other) {
    return false
  }
  return !dependsOn(one, other) && !dependsOn(other, one)
}

// Tells whether `other` is `node`, or is among its dependencies at any depth.
function dependsOn (node, other) {
  const reached = new Set([node])
  for (const each of reached) { // The loop also visits what it adds.
    for (const edge of each.edgesOut.values()) {
      if (edge.to) {
        reached.add(edge.to.target ?? edge.to)
      }
    }
  }
  return reached.has(other)
}

module.exports = { withOverlap, inTurn }
