'use strict'
// One spelling for each source that a dependency can come from: `{type, place, ref}`. `place` names the repository,
// URL or file, or the package on a registry. `ref` is the commit or the exact version asked for, if any.

const PLAIN_NAME = /^(@[a-z0-9][\w.-]*\/)?[a-z0-9][\w.-]*$/i
const TARBALL_NAME = /\.(tgz|tar|tar.gz)$/i // npm takes it for a file's.
const PLAIN_VERSION = /^(\d+\.\d+\.\d+(-[a-z0-9-]+(\.\d+)*)?)?$/i
const PLAIN_ADDRESS = /^https?:\/\/[^/]+\/.*\/-\/.*\.tgz$/

// Returns the source of a spec that npm-package-arg has parsed.
function sourceOf (spec) {
  switch (spec.type) {
    case 'git':
      return { type: 'git', place: repositoryOf(spec), ref: spec.gitCommittish ?? spec.gitRange ?? '' }
    case 'remote':
      return { type: 'url', place: plainAddress(spec.fetchSpec), ref: '' }
    case 'file':
    case 'directory':
      return { type: spec.type, place: spec.fetchSpec, ref: '' }
    case 'alias':
      return sourceOf(spec.subSpec)
    case 'version':
      return { ...registrySource(spec.name ?? ''), ref: spec.fetchSpec.replace(/^[=v\s]+|\+.*/g, '') }
    default:
      return registrySource(spec.name ?? '')
  }
}

// Returns the source that `text` names when read in the folder `where`. `npa` is npm-package-arg, and `name` is
// the dependency's name, if known. What npm cannot parse it cannot fetch, so that gives null.
function parseSource (npa, name, text, where) {
  try {
    if (name) {
      return sourceOf(npa.resolve(name, text, where))
    }
    return sourceOf(npa(text, where))
  } catch {
    return null
  }
}

// Returns where npm means to fetch a node of its tree from, or null for the registry's release of its name and version.
//
// npm joins the name to the address, or else to the version, and parses the two as one. So any of them may hold an
// alias or an address of its own. The first two cases only spare the common packages that parser.
function lockedSource (loadNpa, node) {
  const name = String(node.packageName || node.name)
  const hasPlainName = PLAIN_NAME.test(name) && !TARBALL_NAME.test(name)
  if (hasPlainName && !node.resolved && PLAIN_VERSION.test(node.version ?? '')) {
    return null
  }
  if (hasPlainName && PLAIN_ADDRESS.test(node.resolved ?? '')) {
    return sourceOf({ type: 'remote', fetchSpec: node.resolved })
  }
  const npa = loadNpa()
  const place = node.resolved || node.version
  const where = node.root?.path
  // Beside an address, npm 10 puts the name that the lockfile gives, and later versions that of the folder.
  return parseSource(npa, null, `${name}@${place}`, where) ?? parseSource(npa, node.name, place, where)
}

function registrySource (name) {
  return { type: 'registry', place: name, ref: '' }
}

// Returns `github:user/project` or the like for a well-known forge, and a `git+` URL for any other host.
function repositoryOf (spec) {
  const { hosted } = spec
  if (hosted) {
    return `${hosted.type}:${hosted.user}/${hosted.project}`
  }
  return `git+${withoutLogin(spec.fetchSpec)}`
}

// Returns a web address as npm will request it, without its login. Text that is none comes back as it is.
function plainAddress (text) {
  if (!URL.canParse(text)) {
    return withoutLogin(String(text))
  }
  const url = new URL(text)
  url.username = ''
  url.password = ''
  return url.href
}

function withoutLogin (url) {
  return url.replace(/^([a-z+]*https?:\/\/)[^/]*@/i, '$1')
}

module.exports = { sourceOf, parseSource, lockedSource, registrySource, plainAddress }
