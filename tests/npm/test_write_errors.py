"""The hook tells the broker of a full disk before npm can pass over it."""

import json
import subprocess

import pytest

from safeinstall.managers.npm.locate import JS_DIR
from tests.support.tools import toolchain

FAILING_PACOTE = "exports.extract = async (code) => { throw Object.assign(new Error(code), { code }) }"
PRELUDE = f"""
const heard = []
const tell = async (op) => {{ heard.push(op) }}
require.cache['{JS_DIR}/sandbox/broker.js'] = {{ loaded: true, exports: {{ ask: tell, reportFailure: tell }} }}
require('{JS_DIR}/sandbox/quick-fs.js')
require('{JS_DIR}/sandbox/write-errors.js')
process.on('exit', () => console.log(JSON.stringify(heard)))
const writeTo = (device) => fs.write(fs.openSync(device, 'w'), 'text', () => heard.push('npm'))
const extract = (code) => require('./pacote/lib/index.js').extract(code).catch(() => heard.push('npm'))
"""


@pytest.mark.parametrize(
    ("step", "who_hears"),
    [
        ("writeTo('/dev/full')", ["unwritten"]),
        ("writeTo('/dev/null')", ["npm"]),
        ("extract('EDQUOT')", ["unwritten", "npm"]),
        ("extract('E404')", ["npm"]),
    ],
)
def test_only_a_storage_error_goes_to_the_broker(tmp_path, step, who_hears):
    (tmp_path / "pacote/lib").mkdir(parents=True)
    (tmp_path / "pacote/lib/index.js").write_text(FAILING_PACOTE)
    output = subprocess.check_output([toolchain(11).node, "-e", PRELUDE + step], cwd=tmp_path)
    assert json.loads(output) == who_hears
