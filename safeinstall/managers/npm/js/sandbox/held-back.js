'use strict'
// Tells whose scripts npm's settings keep from running. npm leaves others out for reasons that are no news: the
// package has failed, or it was built by an earlier install.
const { requireFromNpm } = require('./job.js')

const DENIES_BY_DEFAULT_FROM = 12 // The major version of npm.

// Tells whether `ignore-scripts` or `allowScripts` holds back the scripts of a node that npm is about to build.
function isHeldBack (node, { ignoreScripts, allowScripts, dangerouslyAllowAllScripts, npmVersion }) {
  if (node.isLink && node.target?.isInStore) {
    return false // The package is built in the store, and only when it is new there.
  }
  if (ignoreScripts) {
    return true
  }
  if (dangerouslyAllowAllScripts) {
    return false
  }
  const isScriptAllowed = findAllowScriptsCheck()
  if (!isScriptAllowed) {
    return true // The broker knows whether this npm has the setting at all.
  }
  if (Number.parseInt(npmVersion) < DENIES_BY_DEFAULT_FROM) {
    return isScriptAllowed(node, allowScripts) === false
  }
  return !node.isWorkspace && isScriptAllowed(node.target ?? node, allowScripts) !== true
}

let allowScriptsCheck // npm's own, or null if it has none where we look.

function findAllowScriptsCheck () {
  if (allowScriptsCheck === undefined) {
    try {
      allowScriptsCheck = requireFromNpm('@npmcli/arborist/lib/script-allowed.js')
    } catch {
      allowScriptsCheck = null
    }
  }
  return allowScriptsCheck
}

module.exports = { isHeldBack }
