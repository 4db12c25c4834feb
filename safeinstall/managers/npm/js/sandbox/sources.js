'use strict'
// Asks the broker before npm reads from anywhere but a registry: a git repository, a URL or a folder.
const { patchModule, wrap } = require('../patch.js')
const { sourceOf } = require('../specs.js')
const { ask } = require('./broker.js')
const { requireFromNpm } = require('./job.js')

// To read the manifest of a git or URL dependency, npm fetches all of it.
patchModule('pacote/lib/index.js', (pacote) => {
  wrap(pacote, 'manifest', async (original, spec, options) => {
    const parsed = parseSpec(spec, options?.where)
    if (parsed.type === 'git' || parsed.type === 'remote') {
      await ask('resolve', { source: sourceOf(parsed), name: parsed.name ?? '' })
    }
    return original(spec, options)
  })
})

// Git runs on the host, where the user's keys are, and npm clones from the mirror that it makes.
patchModule('@npmcli/git/lib/index.js', (git, gitModule) => {
  const linesToRevs = gitModule.require('./lines-to-revs.js')
  wrap(git, 'revs', async (_original, url, options) => {
    const { refs } = await ask('refs', { url, source: sourceOf(options.spec) })
    return linesToRevs(refs.trim().split('\n'))
  })
  wrap(git, 'clone', async (original, url, ref, checkout, options) => {
    const { mirror } = await ask('clone', { url, source: sourceOf(options.spec), checkout })
    return original(mirror, ref, checkout, { ...options, gitShallow: false })
  })
})

// `revs` above must know which dependency it works for, and pacote does not pass that on.
patchModule('pacote/lib/git.js', (GitFetcher) => {
  wrap(GitFetcher.prototype, 'resolve', function (original) {
    this.opts.spec = this.spec
    return original()
  })
})

// For a commit on a well-known forge npm first tries its archive, and clones only if that is refused.
patchModule('pacote/lib/remote.js', (RemoteFetcher) => {
  wrap(RemoteFetcher.prototype, 'extract', async function (original, folder) {
    if (this.opts.pkgid?.startsWith('git:')) {
      await ask('archive', { source: sourceOf(parseSpec(this.opts.resolved)), checkout: folder })
    }
    return original(folder)
  })
})

// Packing a folder reads all of it, so the broker must stage all of it first.
patchModule('pacote/lib/dir.js', (DirFetcher) => {
  wrap(DirFetcher.prototype, 'extract', async function (original, folder) {
    await ask('pack', { path: this.resolved })
    return original(folder)
  })
})

// Returns a spec in parsed form. pacote takes either that or text.
function parseSpec (spec, where) {
  if (typeof spec !== 'string') {
    return spec
  }
  return requireFromNpm('npm-package-arg')(spec, where)
}
