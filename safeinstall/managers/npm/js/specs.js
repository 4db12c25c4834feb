'use strict'
// One spelling for each source that a dependency can come from: `{type, place, ref}`. `place` names the repository,
// URL or file, or the package on a registry. `ref` is the commit asked for, and is empty for anything but git.

// Returns the source of a spec that npm-package-arg has parsed.
function sourceOf (spec) {
  switch (spec.type) {
    case 'git':
      return { type: 'git', place: repositoryOf(spec), ref: spec.gitCommittish ?? spec.gitRange ?? '' }
    case 'remote':
      return { type: 'url', place: withoutLogin(spec.fetchSpec), ref: '' }
    case 'file':
    case 'directory':
      return { type: spec.type, place: spec.fetchSpec, ref: '' }
    case 'alias':
      return sourceOf(spec.subSpec)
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

function withoutLogin (url) {
  return url.replace(/^([a-z+]*https?:\/\/)[^/]*@/i, '$1')
}

module.exports = { sourceOf, parseSource, registrySource }
