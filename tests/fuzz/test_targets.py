"""A short seeded run of each fuzzer. What a long run has found is kept beside the tests of its parser."""

import pytest

from safeinstall.core.identity import naming
from safeinstall.policy import edit
from safeinstall.trace.strace import current_call
from tests.fuzz.targets import TARGETS, check_input

INPUTS = 150

# Python decodes an escape that strace never writes, and warns of it.
pytestmark = pytest.mark.filterwarnings("ignore:invalid escape", "ignore:invalid octal escape")


def check_first_inputs(target):
    for number in range(INPUTS):
        check_input(target, 0, number)


@pytest.mark.parametrize("target", TARGETS)
def test_the_parser_agrees_with_its_oracle(target):
    check_first_inputs(target)


@pytest.mark.parametrize(
    ("target", "module", "name", "fault"),
    [
        ("trace", current_call, "unescape", lambda text: text),
        ("identity", naming, "unquote", lambda path: path.replace("alpha", "beta")),
        ("policy-edit", edit, "encode_like", lambda _, text: text.replace("# note", "#").encode()),
    ],
)
def test_the_oracle_notices_a_planted_fault(monkeypatch, target, module, name, fault):
    monkeypatch.setattr(module, name, fault)
    with pytest.raises(AssertionError):
        check_first_inputs(target)
