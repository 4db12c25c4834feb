"""What the project's scripts are told, so that git calls the tree dirty only if it is. No sandbox is started."""

import subprocess

import pytest

from safeinstall.core.access.survey import _survey_git
from safeinstall.core.protected import ProtectedPaths
from safeinstall.core.repository import find_repository
from safeinstall.core.stage.git_status import submodule_with_status, with_status
from safeinstall.policy.load import load_policy
from safeinstall.policy.places import Places
from tests.core.checkout import GONE, put


@pytest.fixture
def checkout(checkout):
    """The project is `app` in a repository, with a tracked `.env`."""
    checkout.put({".env": "KEY=1", "a.js": "1", "../shared/b.txt": "1", "../.gitignore": "*.log"})
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        checkout.git(*command, cwd="..")
    return checkout


def is_shown(path):
    return "/code/app" in path and not path.endswith("/.env")


def status_of(checkout):
    project, home = str(checkout.project), str(checkout.home)
    protected = ProtectedPaths(Places(project, home), load_policy(None), chosen=[project], local_grants={}, links={})
    return with_status(_survey_git(find_repository(project)), project, home, is_shown, protected).status


def marked(checkout, status, cwd=".."):
    """Return the files that git does not look at, under the index that scripts get."""
    index = checkout.root / "index"
    index.write_bytes(status.index)
    listing = subprocess.check_output(
        ["git", "ls-files", "-v"], cwd=checkout.project / cwd, env={"GIT_INDEX_FILE": str(index)}, text=True
    )
    return {line[2:] for line in listing.splitlines() if line.startswith("s")}


@pytest.mark.parametrize(
    ("change", "unmarked"),
    [
        ({}, None),
        ({".env": "KEY=2"}, "app/.env"),
        ({"../shared/b.txt": GONE}, "shared/b.txt"),
        ({".env": "KEY=1"}, None),
    ],
)
def test_only_what_is_withheld_and_unchanged_is_marked(checkout, change, unmarked):
    checkout.put(change)
    real_index = (checkout.project / "../.git/index").read_bytes()
    assert marked(checkout, status_of(checkout)) == {".gitignore", "app/.env", "shared/b.txt"} - {unmarked}
    assert (checkout.project / "../.git/index").read_bytes() == real_index


def test_hidden_untracked_files_count_unless_they_are_ignored(checkout):
    put(checkout.home, {".gitconfig": "[core]\nexcludesFile = ~/ignore", "ignore": "*.swp"})
    checkout.put({"../a.log": "", "../a.swp": "", "../mine": "", "../.git/info/exclude": "mine", "seen.js": ""})
    status = status_of(checkout)
    assert not status.hides_untracked_files
    assert status.excludes.split() == [b"*.swp", b"mine"]
    assert status.files_above == (str(checkout.project.parent / ".gitignore"),)
    checkout.put({"../shared/new.txt": ""})
    assert status_of(checkout).hides_untracked_files


def test_a_checkout_cannot_have_another_file_shown_as_its_patterns(checkout):
    put(checkout.home, {"diary": "private"})
    diary = checkout.home / "diary"
    checkout.git("config", "core.excludesFile", str(diary))
    checkout.put({"../.git/info/exclude": f"-> {diary}", "../.gitignore": f"-> {diary}"})
    status = status_of(checkout)
    assert (status.excludes, status.files_above) == (b"", ())


def test_no_program_that_the_checkout_configures_is_run(checkout):
    ran = checkout.root / "ran"
    checkout.git("config", "filter.odd.clean", f"touch {ran}; cat")
    checkout.git("config", "core.fsmonitor", f"touch {ran}; false")
    checkout.put({"../.gitattributes": "* filter=odd", ".env": "KEY=2"})
    assert status_of(checkout).index is not None
    assert not ran.exists()
    checkout.git("status")
    assert ran.exists()


def test_a_submodules_secret_is_marked_in_its_own_index(checkout):
    put(checkout.root, {"lib/.env": "KEY=1", "lib/a.js": ""})
    for command in (["init"], ["add", "."], ["commit", "-m", "First"]):
        checkout.git(*command, cwd=checkout.root / "lib")
    checkout.git("-c", "protocol.file.allow=always", "submodule", "add", str(checkout.root / "lib"), "lib")
    repository = find_repository(str(checkout.project))
    (submodule,) = repository.submodules()
    status = submodule_with_status(_survey_git(submodule), repository.top, is_shown).status
    assert marked(checkout, status, cwd="lib") == {".env"}


def test_a_damaged_index_is_shown_as_it_is(checkout):
    checkout.put({"../.git/index": "damaged"})
    assert status_of(checkout).index is None
