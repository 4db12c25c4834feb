'use strict'
// Asks the installed npm what a command line means, and prints the answer as JSON. Runs no package's code.
const path = require('node:path')
const { workspacesOf } = require('./manifests.js')
const { loadConfig, describeSettings, describeOptions } = require('./probe/config.js')
const { describeNode, usesOpensslStore } = require('./probe/node.js')
const { realpath, linkedFolders, linkedIntoProject } = require('./probe/paths.js')
const { request, requireFromNpm } = require('./probe/request.js')
const { survey } = require('./probe/survey.js')

const commandList = requireFromNpm('./lib/utils/cmd-list.js')

const COMMANDS_THAT_TAKE_SPECS = ['install', 'install-test', 'link']

async function describeCommandLine () {
  const config = await loadConfig()
  const [word, ...positional] = config.parsedArgv.remain
  const commandLine = {
    word: word ?? null,
    command: commandList.deref(word) ?? null,
    positional,
    onlyPrints: onlyPrints(config),
    root: realpath(config.localPrefix),
    globalPrefix: realpath(config.globalPrefix),
  }
  const isGlobal = config.get('global') || config.get('location') === 'global'
  return {
    ...commandLine,
    ...await describePackages(commandLine, isGlobal),
    ...describeSettings(config),
    words: commandWords(),
    ...describeOptions(),
    node: describeNode(),
    usesOpensslStore: usesOpensslStore(),
  }
}

// Tells whether npm would print its usage or its version, whatever the command.
function onlyPrints (config) {
  // npm heeds the last two only on the command line: with either in a file, it goes on to install.
  return Boolean(config.get('usage') || config.get('version', 'cli') || config.get('versions', 'cli'))
}

// Returns the workspaces, the local packages and the sources that the command concerns.
async function describePackages (commandLine, isGlobal) {
  if (request.readingFor) {
    return { workspaces: [], broken: '', ...survey({ own: [], linked: [], specs: [] }) }
  }
  const npxTarget = request.npxTarget
  if (npxTarget) {
    return { workspaces: [], broken: '', ...survey({ own: [npxTarget.path], linked: [], specs: npxTarget.add }) }
  }
  const specs = specsToAdd(commandLine, isGlobal)
  let linked = []
  if (isGlobal || commandLine.command === 'link') {
    linked = linkedFolders(path.join(commandLine.globalPrefix, 'lib/node_modules'))
  }
  if (isGlobal) {
    return { workspaces: [], broken: '', ...survey({ own: [], linked, specs }) }
  }
  return describeProject(commandLine.root, linked, specs)
}

async function describeProject (root, linked, specs) {
  let asWritten = []
  let broken = ''
  try {
    asWritten = await workspacesOf(requireFromNpm, root)
  } catch (error) {
    broken = describeError(error)
  }
  const workspaces = asWritten.map(realpath)
  const own = [root, ...workspaces, ...linkedIntoProject(root)]
  const found = survey({ own, linked, specs })
  // npm finds a workspace by its path as written, so the links on the way must be staged.
  for (const place of asWritten) {
    if (place !== realpath(place)) {
      found.sources.push({ type: 'directory', place, ref: '' })
    }
  }
  return { workspaces, broken, ...found }
}

// Returns why the workspaces cannot be listed. A parser's message quotes the file, which may be a link to a secret.
function describeError (error) {
  const reason = error.code === 'EJSONPARSE' ? 'a package.json is not valid JSON' : error.message
  return error.path ? `${reason}, in ${error.path}` : reason
}

// Returns the packages that the command line asks npm to add.
function specsToAdd ({ command, positional }, isGlobal) {
  if (!COMMANDS_THAT_TAKE_SPECS.includes(command)) {
    return []
  }
  if (isGlobal && positional.length === 0) {
    return ['.']
  }
  return positional
}

// Returns the full name of each command and alias.
function commandWords () {
  const words = {}
  for (const command of commandList.commands) {
    words[command] = command
  }
  return { ...words, ...commandList.aliases }
}

async function main () {
  let answer
  try {
    answer = await describeCommandLine()
  } catch (error) {
    answer = { error: error.message }
  }
  process.stdout.write(JSON.stringify(answer))
}

main()
