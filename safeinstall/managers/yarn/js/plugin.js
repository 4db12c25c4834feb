'use strict'
// Our plugin for Berry, whose own shell would run a script's redirections inside Yarn. It starts the stub in its place.
const { spawn } = require('node:child_process')

// Resolves to the exit code. See stubbed/inside/only-stub.js for what really starts.
function start (program, args, { cwd, env, stdout, stderr }, onOutput = () => {}) {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { cwd, env, stdio: ['ignore', 'pipe', 'pipe'] })
    child.stdout.pipe(stdout, { end: false })
    child.stderr.pipe(stderr, { end: false })
    child.stdout.on('data', onOutput)
    child.stderr.on('data', onOutput)
    child.on('error', reject)
    child.on('close', (code) => resolve(code ?? 1))
  })
}

// Tells safeinstall, before anything is resolved, which settings and plugins are in force.
async function validateProject ({ configuration, cwd }) {
  const plugins = [...configuration.plugins.keys()].filter((name) => !name.startsWith('@yarnpkg/') && name !== '@@core')
  const settings = [configuration.get('nodeLinker'), String(configuration.get('enableConstraintsChecks')), ...plugins]
  const { env, stdout, stderr } = process
  if (await start('safeinstall-greeting', settings, { cwd, env, stdout, stderr }) !== 0) {
    throw new Error('safeinstall has ended the install')
  }
}

async function wrapScriptExecution (executor, project, locator, scriptName, { script, cwd, env, stdout, stderr }) {
  return async () => {
    const options = { cwd, env: { ...env, npm_lifecycle_event: scriptName }, stdout, stderr }
    const output = []
    const code = await start('sh', ['-c', script], options, (chunk) => output.push(chunk))
    if (code !== 0 && !project.configuration.get('enableInlineBuilds')) {
      process.stderr.write(Buffer.concat(output)) // The log that Yarn points to goes with the sandbox.
    }
    return code
  }
}

module.exports = { name: 'safeinstall', factory: () => ({ hooks: { validateProject, wrapScriptExecution } }) }
