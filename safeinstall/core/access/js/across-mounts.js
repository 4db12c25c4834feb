'use strict'
// Preloaded into a script that is likely to link or move a binary into place, from its platform package or from
// a download. That cannot work between two of the sandbox's mounts, but a copy gives the same files.
const fs = require('node:fs')

// Takes this file out of NODE_OPTIONS, so that the script and its children see the user's own value.
function restoreNodeOptions () {
  const others = process.env.NODE_OPTIONS.replace(`--require ${__filename}`, '').trim()
  if (others) {
    process.env.NODE_OPTIONS = others
  } else {
    delete process.env.NODE_OPTIONS
  }
}

function linkByCopying (source, target) {
  fs.copyFileSync(source, target, fs.constants.COPYFILE_EXCL)
}

function renameByCopying (source, target) {
  if (fs.lstatSync(source).isDirectory() && fs.existsSync(target)) {
    fs.rmdirSync(target) // Fails where a rename would.
  }
  fs.cpSync(source, target, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true })
  fs.rmSync(source, { recursive: true })
}

// Makes the three forms of the call `fs[name]` use `copy` when source and target are on different mounts.
function fallBackOn (copy, name) {
  const synchronous = fs[`${name}Sync`]
  const withCallback = fs[name]
  const withPromise = fs.promises[name]

  function recover (error, source, target) {
    if (error.code !== 'EXDEV') {
      throw error
    }
    copy(source, target)
  }

  fs[`${name}Sync`] = (source, target) => {
    try {
      synchronous(source, target)
    } catch (error) {
      recover(error, source, target)
    }
  }

  fs[name] = (source, target, callback) => {
    withCallback(source, target, (error) => {
      if (error) {
        try {
          recover(error, source, target)
        } catch (failure) {
          return callback(failure)
        }
      }
      callback(null)
    })
  }

  fs.promises[name] = async (source, target) => {
    try {
      await withPromise(source, target)
    } catch (error) {
      recover(error, source, target)
    }
  }
}

restoreNodeOptions()
fallBackOn(linkByCopying, 'link')
fallBackOn(renameByCopying, 'rename')
