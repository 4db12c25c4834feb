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
require.cache['{JS_DIR}/sandbox/broker.js'] = {{ loaded: true, exports: {{ reportFailure: tell }} }}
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


@pytest.mark.parametrize(
    ("exchange", "code"), [("throw new Error('EMFILE')", 69), ("return ''", 0)], ids=["unreachable", "told"]
)
def test_npm_ends_if_the_broker_cannot_be_told_of_a_failure(exchange, code):
    program = f"""
        require.cache['{JS_DIR}/sandbox/job.js'] = {{ loaded: true, exports: {{ job: {{}} }} }}
        require('{JS_DIR}/exchange.js').exchange = async () => {{ {exchange} }}
        require('{JS_DIR}/sandbox/broker.js').reportFailure('unwritten', {{}})
    """
    assert subprocess.run([toolchain(11).node, "-e", program], check=False).returncode == code
