'use strict'
// One spelling for each place that a dependency can come from, other than a registry.

const withoutLogin = (url) => url.replace(/^([a-z+]*https?:\/\/)[^/]*@/i, '$1')

// Takes a spec parsed by npm-package-arg. `place` names the repository or file, `ref` the commit asked for.
const sourceOf = (spec) => {
  switch (spec.type) {
    case 'git': {
      const { hosted } = spec
      const place = hosted
        ? `${hosted.type}:${hosted.user}/${hosted.project}`
        : `git+${withoutLogin(spec.fetchSpec)}`
      return { type: 'git', place, ref: spec.gitCommittish ?? spec.gitRange ?? '' }
    }
    case 'remote':
      return { type: 'url', place: withoutLogin(spec.fetchSpec), ref: '' }
    case 'file':
    case 'directory':
      return { type: spec.type, place: spec.fetchSpec, ref: '' }
    default:
      return { type: 'registry', place: (spec.subSpec ?? spec).name ?? '', ref: '' }
  }
}

// The same for unparsed text. What npm cannot parse it cannot fetch, so that has no source.
const parseSource = (npa, name, text, where) => {
  try {
    return sourceOf(name ? npa.resolve(name, text, where) : npa(text, where))
  } catch {
    return null
  }
}

module.exports = { sourceOf, parseSource }
