'use strict'
// Preloaded into scripts, which may link or move a file into place from /tmp or from another package.
// That cannot work between two of the sandbox's mounts, but a copy gives the same files.
const fs = require('node:fs')
const path = require('node:path')

// Whether this process is the package manager, which only goes on to start the code that needs this file.
function isOurTool () {
  const [, main = ''] = process.argv
  return main.startsWith(`${path.dirname(__dirname)}/`)
}

// Takes this file out of NODE_OPTIONS, so that the script and its children see the user's own value.
function restoreNodeOptions () {
  const others = (process.env.NODE_OPTIONS || '').replace(`--require ${__filename}`, '').trim()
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
  const isFolder = fs.lstatSync(source).isDirectory()
  // Removing the target fails where a rename would.
  if (fs.lstatSync(target, { throwIfNoEntry: false })) {
    const remove = isFolder ? fs.rmdirSync : fs.unlinkSync
    remove(target)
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

if (!isOurTool()) {
  restoreNodeOptions()
}
fallBackOn(linkByCopying, 'link')
fallBackOn(renameByCopying, 'rename')
