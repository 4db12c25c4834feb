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


@pytest.mark.parametrize("written", ["~/app", "app ", "${ACME_FOLDER}", "${ACME_UNSET?}/app", "elsewhere/../app"])
def test_the_prefix_is_expanded_as_npm_expands_it(tmp_path, monkeypatch, written):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("ACME_FOLDER", "app")
    (tmp_path / "elsewhere").symlink_to("/usr/bin")
    words = ["prefix", f"--prefix={written}", "--no-update-notifier"]
    by_npm = subprocess.run(["npm", *words], capture_output=True, text=True, check=True).stdout.split()
    assert prefixes_in(words) == by_npm == [str(tmp_path / "app")]


def test_other_words_name_no_prefix():
    assert prefixes_in(["install", "prefix", "a", "--prefer-offline", "b", "--save-prefix=~", "C", "c"]) == []
