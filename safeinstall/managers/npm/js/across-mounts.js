'use strict'
// Preloaded into a script that is likely to link or move a binary into place, from its platform package or from
// a download. That cannot work between two of the sandbox's mounts, but a copy gives the same files.
const fs = require('node:fs')

const others = process.env.NODE_OPTIONS.replace(`--require ${__filename}`, '').trim()
if (others) {
  process.env.NODE_OPTIONS = others
} else {
  delete process.env.NODE_OPTIONS
}

const instead = {
  link: (source, target) => fs.copyFileSync(source, target, fs.constants.COPYFILE_EXCL),
  rename: (source, target) => {
    if (fs.lstatSync(source).isDirectory() && fs.existsSync(target)) {
      fs.rmdirSync(target) // Fails where a rename would.
    }
    fs.cpSync(source, target, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true })
    fs.rmSync(source, { recursive: true })
  },
}

for (const [name, copy] of Object.entries(instead)) {
  const { [`${name}Sync`]: sync, [name]: withCallback } = fs
  const promised = fs.promises[name]
  const recover = (error, source, target) => {
    if (error.code !== 'EXDEV') {
      throw error
    }
    copy(source, target)
  }
  fs[`${name}Sync`] = (source, target) => {
    try {
      sync(source, target)
    } catch (error) {
      recover(error, source, target)
    }
  }
  fs[name] = (source, target, callback) => withCallback(source, target, (error) => {
    try {
      if (error) {
        recover(error, source, target)
      }
    } catch (failure) {
      return callback(failure)
    }
    callback(null)
  })
  fs.promises[name] = (source, target) => promised(source, target).catch((error) => recover(error, source, target))
}
