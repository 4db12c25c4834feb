"""The file calls that the hook makes at once answer as Node's own do."""

import json
import subprocess

import pytest

from safeinstall.managers.npm.locate import JS_DIR
from tests.support.tools import toolchain

CALLS = r"""
const fs = require('fs')
const seen = []
const call = (name, ...args) => new Promise((resolve) => {
  let returned = false
  fs[name](...args, (error, result, data) => {
    const shown = name === 'open' ? typeof result : result instanceof fs.Stats ? [result.mode, result.size] : result
    seen.push([name, returned, error && [error.code, error.syscall, error.path], shown ?? null, String(data ?? '')])
    resolve(result)
  })
  returned = true
})
const main = async () => {
  for (const options of [{ recursive: false }, { recursive: true }, 0o700]) await call('mkdir', 'a/b', options)
  await call('open', 'missing')
  const fd = await call('open', 'a/file', 'wx', 0o640)
  await call('write', fd, Buffer.from('abcdef'), 1, 3, null)
  await call('write', fd, 'é', undefined, 'utf8')
  await call('writev', fd, [Buffer.from('x'), Buffer.from('y')])
  seen.push(await require('util').promisify(fs.write)(fd, 'named'))
  await call('futimes', fd, new Date(5000), new Date(5000))
  await call('fchown', fd, process.getuid(), process.getgid())
  await call('fchmod', fd, 0o604)
  await call('close', fd)
  await call('stat', 'a/file')
  await call('chmod', 'a/file', 0o600)
  for (const path of ['a/file', 'a/file/below', 'missing']) await call('lstat', path)
  fs.symlinkSync('file', 'a/link')
  const describe = (result) => (result instanceof fs.Stats ? [result.mode, result.size] : result)
  for (const name of ['stat', 'lstat', 'readdir', 'readlink']) {
    for (const path of ['a', 'a/link', 'missing', 42]) {
      seen.push(await fs.promises[name](path).then(describe, (error) => [error.code, error.syscall, error.path]))
    }
  }
  seen.push((await fs.promises.readdir('a', { withFileTypes: true })).map((entry) => [entry.name, entry.isFile()]))
  seen.push(fs.readFileSync('a/file', 'utf8'), fs.statSync('a/file').mtimeMs)
  for (const path of ['a/file', 'a/file', 'a']) await call('unlink', path)
  try { fs.open(42, () => {}) } catch (error) { seen.push(error.code) }
  fs.mkdir('late', () => {})
  fs.promises.stat('a')
  const pooled = process.getActiveResourcesInfo().filter((name) => name.startsWith('FS'))
  console.log(JSON.stringify({ seen, pooled }))
}
main()
"""


@pytest.mark.parametrize("npm", [11, 12], ids=["the machine's Node", "npm 12's Node"])
def test_results_and_errors_are_nodes_own(tmp_path, npm):
    def run(name, *flags):
        (tmp_path / name).mkdir()
        output = subprocess.check_output([toolchain(npm).node, *flags, "-e", CALLS], cwd=tmp_path / name, text=True)
        return json.loads(output.replace(str(tmp_path / name), ""))

    plain, ours = run("plain"), run("ours", "--require", f"{JS_DIR}/sandbox/quick-fs.js")

    assert ours["seen"] == plain["seen"]
    assert (set(plain["pooled"]), ours["pooled"]) == ({"FSReqCallback", "FSReqPromise"}, [])
