'use strict'
// A staged file may be a hard link to one of the user's. Before npm changes a file in place, as it does to make a bin
// executable, that file is replaced by a copy of its own. This covers every call that names the file by its path.
const fs = require('node:fs')
const { randomUUID } = require('node:crypto')
const { wrap } = require('../patch.js')
const { CALLS: MADE_AT_ONCE } = require('./quick-fs.js')

const { O_WRONLY, O_RDWR, O_CREAT, O_EXCL, O_TRUNC, COPYFILE_EXCL } = fs.constants
const { copyFileSync, openSync, realpathSync, renameSync, statSync, utimesSync } = fs

const first = (args) => args[0]

// For each call, how to find the file that it changes among its arguments.
const CHANGED_FILE = {
  appendFile: first,
  chmod: first,
  chown: first,
  copyFile: (args) => args[1],
  lchown: first,
  lutimes: first,
  open: ([file, flags]) => (opensToWrite(flags) ? file : null),
  truncate: first,
  utimes: first,
  writeFile: first,
}

function opensToWrite (flags) {
  if (typeof flags === 'number') {
    return (flags & (O_WRONLY | O_RDWR | O_TRUNC)) !== 0
  }
  return typeof flags === 'string' && /[wa+]/.test(flags)
}

// Returns the status of the plain file that `file` leads to, if that has a second name.
function statusIfShared (file) {
  let status
  try {
    status = statSync(file, { throwIfNoEntry: false })
  } catch {
    return null // It is a descriptor, or else the call itself will fail in the same way.
  }
  return status?.isFile() && status.nlink > 1 ? status : null
}

function unshare (file) {
  const status = file && statusIfShared(file)
  if (!status) {
    return
  }
  const real = realpathSync.native(file)
  const copy = `${real.slice(0, real.lastIndexOf('/'))}/.safeinstall-copy-${randomUUID()}`
  copyFileSync(real, copy, COPYFILE_EXCL)
  utimesSync(copy, status.atime, status.mtime)
  renameSync(copy, real)
}

// If the copy cannot be made, the call is not made either, and fails in its own manner.
for (const [name, changedFile] of Object.entries(CHANGED_FILE)) {
  wrap(fs, `${name}Sync`, (original, ...args) => {
    unshare(changedFile(args))
    return original(...args)
  })
  wrap(fs.promises, name, async (original, ...args) => {
    unshare(changedFile(args))
    return original(...args)
  })
  if (MADE_AT_ONCE.includes(name)) {
    continue // It calls its synchronous twin.
  }
  wrap(fs, name, (original, ...args) => {
    try {
      unshare(changedFile(args))
    } catch (error) {
      return process.nextTick(args.at(-1), error)
    }
    return original(...args)
  })
}

// Nearly every file that npm writes is new, and the open itself can tell that.
wrap(fs, 'openSync', (unsharingOpen, file, flags, mode) => {
  const wanted = flags === 'w' ? O_WRONLY | O_CREAT | O_TRUNC : flags
  if (typeof wanted === 'number' && wanted & O_CREAT) {
    try {
      return openSync(file, wanted | O_EXCL, mode)
    } catch {
      // It is there already, or the next try fails in its own manner.
    }
  }
  return unsharingOpen(file, flags, mode)
})
