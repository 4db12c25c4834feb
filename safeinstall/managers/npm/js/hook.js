'use strict'
// Preloaded into npm inside its sandbox. npm still decides what to fetch and which scripts to run, in which
// order and with what environment; this makes it ask the broker at each of those points.
const path = require('node:path')
const { workspacesOf } = require('./manifests.js')
const { onLoad, wrap, requireFrom } = require('./patch.js')

require('./quick-fs.js')

const job = { ...require('/run/safeinstall/job/job.json'), hook: __filename }
const npm = requireFrom(job.npm)
const ask = require('./broker.js')(job.port)

require('./scripts.js')(ask, job)
require('./tree.js')(ask, job, npm)
require('./cache.js')(job.caches)

// Pinned after the command line is parsed, so no flag, variable or file can outrank or swallow them.
onLoad('@npmcli/config/lib/index.js', ({ prototype }) => {
  wrap(prototype, 'loadCLI', function (original) {
    original()
    const { data } = this.data.get('cli')
    // The stage is at the real path, and the links that `--prefix` may go through are not here.
    Object.assign(data, job.pins, Object.hasOwn(data, 'prefix') && { prefix: job.globalPrefix })
  })
})

onLoad('lib/npm.js', ({ prototype }) => {
  wrap(prototype, 'exec', async (original, command, args) => {
    if (command === 'test') {
      return // The second half of `install-test` runs on the host, after the commit.
    }
    // The stage is still being filled while npm loads its biggest modules.
    const ready = ask('ready', { workspaces: job.monorepo ? await workspacesOf(npm, job.monorepo) : [] })
    npm('@npmcli/arborist')
    await ready
    return original(command, args)
  })
})

// Every request goes through our proxy, which wants no headers of its own. Left to itself, an agent that
// npm 10 shares between hosts may repeat those of an earlier request.
onLoad('http-proxy-agent/dist/index.js', ({ HttpProxyAgent }) => {
  wrap(HttpProxyAgent.prototype, 'setRequestProps', function (original, ...args) {
    this.proxyHeaders = {}
    return original(...args)
  })
})

// npm only warns when it cannot write a package's file, and goes on to report success.
process.on('log', function onLog (_level, topic, ...words) {
  const message = words.find((word) => topic === 'tar' && /^(ENOSPC|EDQUOT|EIO)\b/.test(word))
  if (message) {
    process.off('log', onLog)
    ask('unwritten', { message }).catch(() => {})
  }
})

// For `exec`, npx and `create`, npm on the host has worked out what is missing, and later runs the program.
if (job.into) {
  onLoad('libnpmexec/lib/index.js', () => async ({ packages, args, call, ...options }) => {
    const Arborist = npm('@npmcli/arborist')
    const { path: folder, add } = job.into
    const settings = { ...options, ...job.into.options, path: folder }
    await new Arborist(settings).reify({ ...settings, save: true, add })
  })
}

// A global prefix's `bin` may be /usr/bin, so its links are made in a stand-in.
if (job.linkPrefix) {
  onLoad('bin-links/lib/bin-target.js', (target) => (options) =>
    target(options) === path.join(job.globalPrefix, 'bin')
      ? path.join(job.linkPrefix, 'bin')
      : target(options))
  onLoad('bin-links/lib/man-target.js', (target) => (options) =>
    target(options) && path.join(job.linkPrefix, 'share/man'))
}
