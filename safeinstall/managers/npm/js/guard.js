'use strict'
// Preloaded into npm on the host, for commands that only sometimes install. npm behaves as ever until it
// would install something: that step is handed to safeinstall, or refused.
const { spawn, spawnSync } = require('node:child_process')
const fs = require('node:fs')
const { signals } = require('node:os').constants
const path = require('node:path')
const { dropUntrusted } = require('./distrust.js')
const { onLoad, wrap } = require('./patch.js')

const EXIT_ERROR = 69
const ENDING_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP']
const INSTALL_EVENTS = /^(pre|post)?(install|prepare|pack|publish)(Only)?$/

const job = JSON.parse(process.env.SAFEINSTALL_GUARD)
delete process.env.SAFEINSTALL_GUARD
const env = { ...process.env, ...job.env }
const [python, ...prefix] = job.safeinstall
let config
let command
let planning = false
let installed = false

const gated = (args, settings) => new Promise((resolve, reject) => {
  const child = spawn(python, [...prefix, ...args], { env: { ...env, ...settings }, stdio: 'inherit' })
  // We outlive the install, so that it has tidied up when the prompt returns. A terminal sends it SIGINT itself.
  const relay = (signal) => signal === 'SIGINT' || child.kill(signal)
  ENDING_SIGNALS.forEach((signal) => process.on(signal, relay))
  child.on('error', reject)
  child.on('exit', (code, signal) => {
    ENDING_SIGNALS.forEach((each) => process.off(each, relay))
    return code === 0 ? resolve() : process.exit(code ?? 128 + signals[signal])
  })
})

const askPolicy = (op, question) => {
  const input = JSON.stringify({ op, command: command ?? 'exec', ...question })
  const { status, stdout } = spawnSync(python, [...prefix, '--ask'], { env, input, stdio: ['pipe', 'pipe', 2] })
  if (status !== 0) {
    process.removeAllListeners('exit') // safeinstall has said why, and npm would add a complaint of its own.
    process.exit(status ?? EXIT_ERROR)
  }
  return JSON.parse(stdout)
}

const refuse = (what, remedy) =>
  askPolicy('refuse', { cause: `\`npm ${command}\` would ${what} outside the sandbox.`, remedy })

const withoutSpinner = (mod, work) => mod.require('proc-log').input.start(work)

onLoad('lib/npm.js', ({ prototype }, mod) => {
  wrap(prototype, 'exec', function (original, word, args) {
    const name = mod.require('./utils/cmd-list.js').deref(word)
    config = this.config
    command ??= name
    if (job.installed) {
      // The first half of `install-test` has been through the sandbox already.
      return ['install', 'ci'].includes(name) ? undefined : original(word, args)
    }
    if (job.installing.includes(name) && !config.get('usage')) {
      refuse('install packages', 'Please report this.')
    }
    return original(word, args)
  })
})

onLoad('@npmcli/arborist/lib/arborist/index.js', ({ prototype }, mod) => {
  wrap(prototype, 'reify', function (_, { add, installLinks, allowDirectory } = {}) {
    if (!this.options.npxCache || path.dirname(this.path) !== path.resolve(this.options.npxCache)) {
      refuse('install packages', 'Run `npm install` for that step.')
    }
    const { dryRun, packageLockOnly } = this.options
    const options = { installLinks, allowDirectory, dryRun, packageLockOnly }
    const into = { path: fs.realpathSync(this.path), add, options }
    installed = true
    return withoutSpinner(mod, () => gated(['--into', JSON.stringify(into), 'npm', ...process.argv.slice(2)]))
  })
  wrap(prototype, 'rebuild', () => refuse('run install scripts', 'Run `npm rebuild` for that step.'))
  wrap(prototype, 'buildIdealTree', async (original, ...args) => {
    planning = true
    return original(...args).finally(() => { planning = false })
  })
})

// What npx installed earlier may since have been reported as malware, or denied.
onLoad('libnpmexec/lib/run-script.js', (run) => async (options) => {
  const cached = options.binPaths.map((bin) => path.resolve(bin, '../..'))
    .find((folder) => path.dirname(folder) === path.resolve(options.flatOptions.npxCache))
  if (cached && !installed) {
    askPolicy('screen', { folder: cached, root: config.localPrefix })
  }
  return run(options)
})

// `version -w` and `init -w` end by relinking the workspaces, which is what `npm update` does.
onLoad('lib/utils/update-workspaces.js', (_, mod) => async ({ flatOptions, localPrefix, workspaces }) => {
  if (flatOptions.workspacesUpdate && workspaces.length) {
    // The command line's settings, such as --ignore-scripts, apply to this step too.
    const settings = Object.fromEntries(Object.entries(config.data.get('cli').data)
      .filter(([key, value]) => !key.includes('workspace') && value !== null)
      .map(([key, value]) => [`npm_config_${key}`, [value].flat().join('\n\n')]))
    const flags = ['--prefix', localPrefix, '--no-audit', '--no-fund']
    await withoutSpinner(mod, () => gated(['npm', 'update', ...flags, '--', ...workspaces], settings))
  }
})

// To learn a git package's name and bins npm would prepare it. Its manifest says as much unprepared.
const preparing = () => {
  if (planning || !['exec', 'init'].includes(process.env.npm_command)) {
    refuse("run a git dependency's scripts", 'To see what they do, run `safeinstall inspect` on it.')
  }
  return Promise.resolve({ code: 0 })
}
onLoad('pacote/lib/util/npm.js', () => preparing)
onLoad('@npmcli/git/lib/which.js', (which) => (options) =>
  which(config?.find('git') === 'project' ? { ...options, git: 'git' } : options))

onLoad('@npmcli/run-script/lib/run-script-pkg.js', (run) => async (options) => {
  if (INSTALL_EVENTS.test(options.event) && !['run', 'run-script'].includes(process.env.npm_command) &&
      options.pkg.scripts?.[options.event]) {
    const inside = path.relative(fs.realpathSync(config.localPrefix), fs.realpathSync(options.path)).split('/')
    if (/\/_cacache\/tmp\/git-clone/.test(options.path)) {
      return preparing()
    }
    if (inside[0] === '..' || inside.includes('node_modules')) {
      refuse(`run the ${options.event} script of ${options.path}`, 'If that code is yours, run the command in its folder.')
    }
  }
  return run(options)
})

if (job.program) {
  onLoad('@npmcli/config/lib/index.js', ({ prototype }) => {
    wrap(prototype, 'loadProjectConfig', async function (original) {
      await original()
      dropUntrusted(this, () => askPolicy('distrust', { root: this.localPrefix }))
    })
  })
  require('./cooldown.js')({
    cutoff: 0,
    tooYoung: (name, times) => askPolicy('young', { name, times, root: config.localPrefix }),
    onPick: () => {},
  })
}
