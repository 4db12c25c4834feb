"""The hook loads sigstore only when pacote first uses it."""

import json
import subprocess

import pytest

from safeinstall.managers.npm.locate import JS_DIR
from tests.support.tools import NPM_VERSIONS, toolchain

USE = """
const requireFromNpm = require('module').createRequire(process.argv[1])
const isLoaded = () => Object.keys(require.cache).some((file) => file.includes('/node_modules/sigstore/'))
requireFromNpm('pacote')
const before = isLoaded()
const registry = require.cache[requireFromNpm.resolve('pacote/lib/registry.js')]
const isOwn = registry.require('sigstore').verify === requireFromNpm('sigstore').verify
console.log(JSON.stringify({ before, isOwn }))
"""


@pytest.mark.parametrize("npm", NPM_VERSIONS)
def test_pacote_gets_the_same_function_and_loads_it_later(npm):
    tools = toolchain(npm)

    def run(*flags):
        return json.loads(subprocess.check_output([tools.node, *flags, "-e", USE, tools.npm.resolve()]))

    assert run() == {"before": True, "isOwn": True}
    assert run("--require", f"{JS_DIR}/sandbox/late-load.js") == {"before": False, "isOwn": True}
