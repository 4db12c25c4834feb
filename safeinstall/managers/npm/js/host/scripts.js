'use strict'
// Keeps npm on the host from running a dependency's scripts, or a `git` that the project's .npmrc names.
const fs = require('node:fs')
const path = require('node:path')
const { patchFunction, patchModule, wrap } = require('../patch.js')
const { refuseOnHost } = require('./callbacks.js')
const { job, current } = require('./job.js')

const LIFECYCLE_EVENT = /^(pre|post)?(install|prepare|pack|publish)(Only)?$/
const GIT_CHECKOUT = /\/_cacache\/tmp\/git-clone/

let isPlanningTree = false

patchModule('@npmcli/arborist/lib/arborist/index.js', (Arborist) => {
  wrap(Arborist.prototype, 'buildIdealTree', async (original, ...args) => {
    isPlanningTree = true
    try {
      return await original(...args)
    } finally {
      isPlanningTree = false
    }
  })
})

// pacote starts a nested `npm install` in a git dependency's checkout with this.
patchFunction('pacote/lib/util/npm.js', async () => skipGitPreparation())

patchFunction('@npmcli/run-script/lib/run-script-pkg.js', async (original, options) => {
  if (!isLifecycleScript(options)) {
    return original(options)
  }
  if (GIT_CHECKOUT.test(options.path)) {
    return skipGitPreparation()
  }
  if (!isProjectsOwn(options.path)) {
    refuseOnHost(
      `run the ${options.event} script of ${options.path}`,
      'If that code is yours, run the command in its folder.'
    )
  }
  return original(options)
})

// Every git command of npm's starts here.
patchFunction('@npmcli/git/lib/spawn.js', (original, args, given) => {
  // In the project, git would heed its .git/config, which an archive can ship and which can name programs.
  const options = job.program && args[0] === 'ls-remote' ? { ...given, cwd: '/' } : given
  if (current.config?.find('git') === 'project') {
    return original(args, { ...options, git: 'git' })
  }
  return original(args, options)
})

// Returns a success in place of preparing a git package for npx, and refuses to prepare one for anything else.
// npx only wants to learn the package's name and bins, and its manifest says as much unprepared.
function skipGitPreparation () {
  if (isPlanningTree || !['exec', 'init'].includes(current.command)) {
    refuseOnHost("run a git dependency's scripts", 'To see what they do, run `safeinstall inspect` on it.')
  }
  return { code: 0 }
}

// Tells whether npm is about to run a script of its own accord, as opposed to one that the user named.
function isLifecycleScript ({ event, pkg }) {
  if (['run', 'run-script'].includes(current.command)) {
    return false
  }
  return LIFECYCLE_EVENT.test(event) && Boolean(pkg.scripts?.[event])
}

// Tells whether `folder` lies in the project, and not in a node_modules.
function isProjectsOwn (folder) {
  const project = fs.realpathSync(current.config.localPrefix)
  const steps = path.relative(project, fs.realpathSync(folder)).split('/')
  return steps[0] !== '..' && !steps.includes('node_modules')
}
