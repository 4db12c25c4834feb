"""What we must read of npm's command line before npm can be asked."""

import subprocess

import pytest

from safeinstall.managers.npm.locate import prefixes_in


@pytest.mark.parametrize(
    "options", ["--prefix {}", "--prefix={}", "--prefi {}", "-prefix {}", "---prefix={}", "-C {}", "--C={}", "-fC {}"]
)
def test_each_spelling_of_the_prefix_is_read_as_npm_reads_it(tmp_path, options):
    words = options.format(tmp_path).split()
    by_npm = subprocess.run(["npm", "prefix", *words], capture_output=True, text=True, check=True).stdout.split()
    assert prefixes_in(["ci", *words]) == by_npm == [str(tmp_path)]


def test_other_words_name_no_prefix():
    assert prefixes_in(["install", "prefix", "a", "--prefer-offline", "b", "--save-prefix=~", "C", "c"]) == []
