"""What we keep for a project goes once the project has, and not before."""

import json
import os
import shutil
import threading

import pytest

from safeinstall.core.stage.projects import locks_folder
from safeinstall.core.stage.pruning import prune_deleted_projects
from safeinstall.core.stage.workspace import locked, short_hash
from safeinstall.dirs import state_dir
from safeinstall.locks import FileLock, LockBusy
from safeinstall.managers.npm.downloads import Downloads, downloads_folder
from safeinstall.report.history import save_run
from tests.stage.installs import litter, recover, tear

pytestmark = pytest.mark.parametrize("project", ["stage in the cache"], indirect=True)


@pytest.fixture(autouse=True)
def installed(project):
    with locked([str(project)], print), Downloads(str(project)):
        save_run(str(project), b"{}")


def kept_for(project):
    """Its lock, its downloads and its last run."""
    pattern = f"{short_hash(str(project))}*"
    return [*locks_folder().glob(pattern), *downloads_folder().glob(pattern), *state_dir().glob(f"reports/{pattern}")]


def unmount(project):
    """Make it look as if the project had been on a disk of its own."""
    shutil.rmtree(project)
    lock = kept_for(project)[0]
    lock.write_text(json.dumps({**json.loads(lock.read_text()), "mount_point": str(project.parent)}))


def leave_unused(project):
    for path in kept_for(project):
        os.utime(path, (0, 0))


def count_after_pruning(project):
    prune_deleted_projects(print)
    return len(kept_for(project))


def test_a_deleted_projects_files_go_with_its_journal_and_stage(project):
    tear(project)
    leave_unused(project)
    assert (count_after_pruning(project), len(litter())) == (3, 2)
    shutil.rmtree(project)
    assert (count_after_pruning(project), litter()) == (0, [])


def test_nothing_goes_while_an_install_holds_the_lock(project):
    shutil.rmtree(project)  # As with a folder that the install is yet to make.
    with locked([str(project)], print):
        assert count_after_pruning(project) == 3
    assert count_after_pruning(project) == 0


def test_an_unmounted_projects_files_stay_until_they_have_long_been_unused(project):
    unmount(project)
    assert count_after_pruning(project) == 3
    leave_unused(project)
    assert count_after_pruning(project) == 0


def test_an_unmounted_projects_journal_stays_for_ever(project):
    tear(project)
    unmount(project)
    leave_unused(project)
    assert (count_after_pruning(project), len(litter())) == (3, 2)


def test_the_empty_lock_of_an_earlier_release_goes_by_age_alone(project):
    lock = kept_for(project)[0]
    lock.write_text("")
    os.utime(lock, (0, 0))
    assert count_after_pruning(project) == 3
    leave_unused(project)
    assert count_after_pruning(project) == 0
    recover()
    assert kept_for(project) == [lock]


def test_whoever_waited_for_a_lock_that_was_pruned_locks_the_new_file(project):
    path, waiting, taken = kept_for(project)[0], threading.Event(), []
    waiter = threading.Thread(target=lambda: taken.append(FileLock(path, create=True, on_wait=waiting.set)))
    with FileLock(path, create=True):
        waiter.start()
        assert waiting.wait(30)
        path.unlink()
    waiter.join()
    with taken[0], pytest.raises(LockBusy):
        FileLock(path, create=True, patience=0)
