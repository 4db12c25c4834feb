import threading

import pytest

from safeinstall.cancel import Cancel
from safeinstall.locks import FileLock, LockBusy


def test_cancelling_reaches_down_and_not_up_or_sideways():
    install = Cancel()
    manager = install.child()
    first, second = manager.child(), manager.child()
    first.set()
    assert [each.is_set() for each in (install, manager, first, second)] == [False, False, True, False]
    install.set()
    assert [each.is_set() for each in (manager, second, second.child())] == [True, True, True]


@pytest.mark.parametrize(("held", "wanted"), [(False, False), (False, True), (True, False)])
def test_a_lock_keeps_others_out_until_it_is_released(tmp_path, held, wanted):
    with FileLock(tmp_path, shared=held), pytest.raises(LockBusy):
        FileLock(tmp_path, shared=wanted, patience=0)
    FileLock(tmp_path, shared=wanted, patience=0).release()


def test_shared_locks_coexist(tmp_path):
    with FileLock(tmp_path, shared=True) as first, FileLock(tmp_path, shared=True, patience=0) as second:
        assert first.descriptor != second.descriptor


def test_a_waiter_is_announced_and_then_gets_the_lock(tmp_path):
    path = tmp_path / "lock"
    waiting, taken = threading.Event(), threading.Event()

    def wait_for_it():
        with FileLock(path, create=True, on_wait=waiting.set):
            taken.set()

    waiter = threading.Thread(target=wait_for_it)
    with FileLock(path, create=True):
        waiter.start()
        assert waiting.wait(30)
        assert not taken.is_set()
    assert taken.wait(30)
