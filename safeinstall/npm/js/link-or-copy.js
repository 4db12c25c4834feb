'use strict'
// Preloaded into a script whose package has optional dependencies. Such packages often hard-link their
// platform package's binary into place. That cannot work between two mounts, but a copy gives the same files.
const fs = require('node:fs')

const others = process.env.NODE_OPTIONS.replace(`--require ${__filename}`, '').trim()
if (others) {
  process.env.NODE_OPTIONS = others
} else {
  delete process.env.NODE_OPTIONS
}

const { linkSync } = fs
fs.linkSync = (source, target) => {
  try {
    linkSync(source, target)
  } catch (error) {
    if (error.code !== 'EXDEV') {
      throw error
    }
    fs.copyFileSync(source, target, fs.constants.COPYFILE_EXCL)
  }
}
