'use strict'
// Each time that npm looks a request up in its cache, it rewrites that file of the index to drop older entries. The
// rename in that has no way past the landlock backend's supervisor. So there, a file with one good entry is only read.
const { tuneModule, wrap } = require('../patch.js')
const { IS_SUPERVISED } = require('./held-folders.js')

if (IS_SUPERVISED) {
  tuneModule('cacache/lib/entry-index.js', (index) => {
    wrap(index, 'compact', async (original, cache, key, isSame, options) => {
      const entries = await index.bucketEntries(index.bucketPath(cache, key))
      const isCompact = entries.length === 1 && options?.validateEntry?.(entries[0]) === true
      const only = isCompact && await index.find(cache, key)
      return only ? [only] : original(cache, key, isSame, options)
    })
  })
}
