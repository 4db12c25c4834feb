"""The file calls that npm makes past the landlock backend's supervisor answer as Node's own do."""

import json
import subprocess

import pytest

from safeinstall.core.sandbox.landlock.inside.filters import DIRECT_BIT
from safeinstall.managers.npm.locate import JS_DIR
from tests.support.tools import toolchain

CALLS = r"""
const fs = require('fs')
const top = process.cwd()
require(`${process.argv[1]}/direct-files.js`)
const release = require(`${process.argv[1]}/held-folders.js`).holdFolder(top)
const seen = []
const describe = (result) => {
  if (result instanceof fs.Stats) return [result.mode, result.size]
  return typeof result === 'number' ? 'a descriptor' : result
}
const failed = (error) => [error.code, error.syscall, error.path, error.message]
const both = async (name, path, ...args) => {
  try {
    seen.push([name, path, describe(fs[`${name}Sync`](`${top}/${path}`, ...args))])
  } catch (error) {
    seen.push(failed(error))
  }
  if (fs.promises[name] && name !== 'open') {
    seen.push(await fs.promises[name](`${top}/${path}`, ...args).then(describe, (error) => failed(error).slice(0, 3)))
  }
}
const { O_WRONLY, O_CREAT, O_EXCL, O_TRUNC, R_OK, W_OK } = fs.constants
async function main () {
  await both('mkdir', 'a/b/c', 0o750)
  await both('mkdir', 'a/b/c', { recursive: true })
  await both('mkdir', 'a/d', 0o750)
  await both('writeFile', 'a/file', 'é', { flag: 'wx' })
  await both('writeFile', 'a/other', 'long text')
  await both('open', 'a/other', O_WRONLY | O_CREAT | O_TRUNC)
  await both('open', 'a/new', O_WRONLY | O_CREAT | O_EXCL | O_TRUNC, 0o640)
  fs.symlinkSync('file', 'a/link')
  fs.symlinkSync('missing', 'a/dangling')
  const names = ['d', 'file', 'other', 'new', 'link', 'dangling', 'file/below', '../a']
  for (const path of ['a', 'missing', ...names.map((name) => `a/${name}`)]) {
    for (const name of ['stat', 'lstat', 'exists', 'access', 'readFile']) await both(name, path)
    await both('open', path, 'r')
    await both('readFile', path, 'utf8')
    await both('access', path, R_OK)
    await both('access', path, W_OK)
    seen.push(path.includes('below') || describe(fs.statSync(`${top}/${path}`, { throwIfNoEntry: false })))
    if (path !== 'missing') await both('mkdir', path, { recursive: true })
  }
  // Only a call that goes by way of the held folder still finds it.
  fs.renameSync(top, `${top}-moved`)
  const isDirect = fs.existsSync(`${top}/a`)
  release()
  console.log(JSON.stringify({ seen, isDirect, isStillDirect: fs.existsSync(`${top}/a`) }))
}
main()
"""


@pytest.mark.full_setup
@pytest.mark.parametrize("npm", [11, 12], ids=["the machine's Node", "npm 12's Node"])
def test_results_and_errors_are_nodes_own(tmp_path, npm):
    def run(name, env):
        (tmp_path / name).mkdir()
        command = [toolchain(npm).node, "-e", CALLS, f"{JS_DIR}/sandbox"]
        output = subprocess.check_output(command, cwd=tmp_path / name, env=env, text=True)
        return json.loads(output.replace(str(tmp_path / name), ""))

    plain, ours = run("plain", {}), run("ours", {"SAFEINSTALL_DIRECT_BIT": str(DIRECT_BIT)})

    assert ours["seen"] == plain["seen"]
    assert (plain["isDirect"], ours["isDirect"], ours["isStillDirect"]) == (False, True, False)


NEW_FOLDER = """
const fs = require('fs')
require(`${process.argv[1]}/direct-files.js`)
const { holdWhileFreeOfLinks } = require(`${process.argv[1]}/held-folders.js`)
// Only a call that goes by way of the held folder still finds a folder that has moved.
function isHeld (name, before, after) {
  const folder = `${process.cwd()}/${name}`
  before(folder)
  holdWhileFreeOfLinks(folder)
  fs.mkdirSync(`${folder}/package`, { recursive: true })
  after(folder)
  fs.renameSync(folder, `${folder}-moved`)
  return fs.existsSync(`${folder}/package`)
}
const nothing = () => {}
function link (folder) {
  fs.mkdirSync(folder, { recursive: true })
  fs.symlinkSync('..', `${folder}/link`)
}
console.log(isHeld('new', nothing, nothing), isHeld('old', link, nothing), isHeld('linked', nothing, link))
"""


def test_a_node_modules_is_held_only_while_it_can_have_no_link(tmp_path):
    command = [toolchain().node, "-e", NEW_FOLDER, f"{JS_DIR}/sandbox"]
    output = subprocess.check_output(command, cwd=tmp_path, env={"SAFEINSTALL_DIRECT_BIT": str(DIRECT_BIT)}, text=True)
    assert output == "true false false\n"
