'use strict'
// Tells the broker what npm means to install, and from where, before it is fetched and before any script.
const { overlapping } = require('./overlap.js')
const { onLoad, wrap } = require('./patch.js')
const { sourceOf, parseSource } = require('./specs.js')
const Releases = require('./releases.js')

const SCRIPTS = ['preinstall', 'install', 'postinstall']

module.exports = (ask, job, npm) => {
  const npa = (...args) => npm('npm-package-arg')(...args)
  npa.resolve = (...args) => npm('npm-package-arg').resolve(...args)
  const releases = new Releases(npm)
  const told = new Set()
  const foreign = new Map() // By folder, the address of each package that needs leave to be fetched.
  let reifying
  let planned
  let unpacked = []
  let picked = []

  const describe = (node) => {
    const { resolved } = node
    const isPlain = (edge) => !/[/:]/.test(edge.spec) && !/^\.|\.(tgz|tar|gz)$/.test(edge.spec)
    // The linked strategy's store has edges that name nothing.
    const edges = [...node.edgesIn ?? []].filter((edge) => edge.name)
    const wanted = new Map(edges.map((edge) => isPlain(edge)
      ? [edge.name, { type: 'registry', place: edge.name, ref: '' }]
      : [edge.spec, parseSource(npa, edge.name, edge.spec, edge.from?.realpath)]))
    return {
      path: node.path,
      name: node.packageName || node.name,
      version: node.version ?? '',
      integrity: String(node.integrity ?? ''),
      source: resolved && (/^https?:/.test(resolved)
        ? sourceOf({ type: 'remote', fetchSpec: resolved })
        : parseSource(npa, node.name, resolved, node.root?.path)),
      wanted: [...wanted.values()].filter(Boolean),
      bundler: node.inDepBundle ? node.getBundler().path : null,
      scripts: Boolean(node.hasInstallScript || SCRIPTS.some((event) => node.package.scripts?.[event])),
    }
  }
  const describeAll = (nodes) => [...nodes].filter((node) => !node.isLink && node.path).map((node) => {
    told.add(node.path)
    return describe(node)
  })
  const withBundles = (node) => [node, ...[...node.children?.values() ?? []].filter((kid) => kid.inBundle).flatMap(withBundles)]

  const plan = async (nodes) => {
    const answer = await ask('plan', { nodes: describeAll(nodes) })
    const folders = new Set(answer.foreign)
    nodes.filter((node) => folders.has(node.path)).forEach((node) => foreign.set(node.path, node.resolved))
  }

  const beforeUnpacking = async (folder, resolved) => {
    const isLinked = reifying.options.installStrategy === 'linked'
    if (!told.has(folder) && !isLinked) {
      // A package's own npm-shrinkwrap.json adds to the tree once that package is unpacked.
      const added = [...reifying.idealTree.inventory.values()].filter((node) => !told.has(node.path))
      planned = Promise.all([planned, plan(added)])
    }
    await planned
    // That strategy unpacks into a store, and not where the plan said.
    const path = isLinked ? [...foreign].find(([, address]) => address === resolved)?.[0] : folder
    if (foreign.has(path)) {
      await ask('unpack', { path })
    }
  }

  const beforeScripts = async (arborist, nodes) => {
    const building = nodes.map((node) => node.target ?? node).flatMap(withBundles)
    const request = {
      nodes: describeAll(building.filter((node) => !told.has(node.path))),
      building: building.map((node) => node.path),
      unpacked,
      picked,
    }
    unpacked = []
    picked = []
    const { round, wanted, alone } = await ask('build', request)
    await ask('releases', { round, histories: await releases.gather(wanted, arborist.options) })
    return alone
  }

  onLoad('@npmcli/arborist/lib/arborist/index.js', ({ prototype }) => {
    wrap(prototype, Symbol.for('loadTrees'), async function (original, options) {
      await original(options)
      await plan([...this.idealTree.inventory.values()])
      reifying = this
      if (this.options.packageLockOnly || this.options.dryRun) {
        await beforeScripts(this, [])
      }
    })
    wrap(prototype, 'reify', async function (original, options) {
      const tree = await original(options)
      await ask('reified', { path: this.path })
      return tree
    })
    wrap(prototype, 'rebuild', async function (original, options = {}) {
      const nodes = [...options.nodes ?? (await this.loadActual()).inventory.values()]
      return overlapping(nodes, await beforeScripts(this, nodes), () => original(options))
    })
  })

  require('./cooldown.js')({
    cutoff: job.cutoff ?? Infinity,
    tooYoung: async (name, times) => (await ask('young', { name, times })).versions,
    onPick: ({ name, version, packument, passedOver }) => {
      picked.push({ name, version, passedOver })
      releases.remember(name, version, packument)
    },
  })

  onLoad('pacote/lib/index.js', (pacote) => {
    wrap(pacote, 'manifest', async (original, spec, options) => {
      const parsed = typeof spec === 'string' ? npa(spec, options?.where) : spec
      if (parsed.type === 'git' || parsed.type === 'remote') {
        await ask('resolve', { source: sourceOf(parsed), name: parsed.name ?? '' })
      }
      return original(spec, options)
    })
    wrap(pacote, 'extract', async (original, spec, folder, options) => {
      if (reifying) {
        await beforeUnpacking(folder, options?.resolved)
      }
      const result = await original(spec, folder, options)
      unpacked.push(folder)
      return result
    })
  })

  // Git runs on the host, where the user's keys are, and npm clones from the mirror that it makes.
  onLoad('@npmcli/git/lib/index.js', (git, mod) => {
    wrap(git, 'revs', async (_, url, { spec }) => {
      const { refs } = await ask('refs', { url, source: sourceOf(spec) })
      return mod.require('./lines-to-revs.js')(refs.trim().split('\n'))
    })
    wrap(git, 'clone', async (original, url, ref, checkout, options) => {
      const { mirror } = await ask('clone', { url, source: sourceOf(options.spec), checkout })
      return original(mirror, ref, checkout, { ...options, gitShallow: false })
    })
  })
  onLoad('pacote/lib/git.js', ({ prototype }) => {
    wrap(prototype, 'resolve', function (original) {
      this.opts.spec = this.spec
      return original()
    })
  })
  // For a commit on a well-known forge npm first tries its archive, and clones only if that is refused.
  onLoad('pacote/lib/remote.js', ({ prototype }) => {
    wrap(prototype, 'extract', async function (original, folder) {
      if (this.opts.pkgid?.startsWith('git:')) {
        await ask('archive', { source: sourceOf(npa(this.opts.resolved)), checkout: folder })
      }
      return original(folder)
    })
  })

  // Packing a folder reads all of it, so the broker must stage all of it first.
  onLoad('pacote/lib/dir.js', ({ prototype }) => {
    wrap(prototype, 'extract', async function (original, folder) {
      await ask('pack', { path: this.resolved })
      return original(folder)
    })
  })
}
