"""Finding a script's changes in a copy of the project by the kernel's notices. Two whole walks are the oracle."""

import contextlib
import mmap
import os
import shutil
from random import Random

import pytest

from safeinstall.core import tree
from safeinstall.core.stage import notices, watched_copy
from safeinstall.core.stage.watched_copy import WatchedCopy
from safeinstall.trace.events import Event
from tests.stage.installs import let_the_clock_tick, write

PLACES = ["a", "b", "a/c", "a/d", "b/e", "a/c/f", "b/e/g"]


def through_memory(path):
    with open(path, "r+b") as file, contextlib.suppress(ValueError), mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = 33


def through_a_passing_link(path, watch):
    watch.see([Event("link", pid=1)])
    os.link(path, path.with_name("passing"))
    path.with_name("passing").write_text("through the link")
    path.with_name("passing").unlink()


def change_something(random, top, watch):
    path, other = (top / place for place in random.sample(PLACES, 2))
    steps = [
        lambda: write(path, "new" * random.randint(1, 3000)),
        lambda: path.mkdir(parents=True),
        path.unlink,
        lambda: shutil.rmtree(path),
        lambda: path.rename(other),
        lambda: path.chmod(0o750),
        lambda: path.symlink_to("nowhere"),
        lambda: watch.see([Event("link", pid=1)]) or os.link(path, other, follow_symlinks=False),
        lambda: through_memory(path),
        lambda: through_a_passing_link(path, watch),
    ]
    with contextlib.suppress(OSError):
        random.choice(steps)()


def play(top, seed):
    random = Random(seed)
    watch = WatchedCopy("/app", str(top))
    for _ in range(6):
        change_something(random, top, watch)  # As the manager may, between scripts.
        watch.start()
        before = tree.snapshot(str(top))
        let_the_clock_tick()
        for _ in range(random.randint(1, 8)):
            change_something(random, top, watch)
        assert watch.changed() == [f"/app/{name}" for name in tree.changed_since(before, str(top))]
        assert watch.known_size() == sum(tree.disk_cost(os.lstat(entry)) for entry in tree.walk(str(top)))


@pytest.mark.parametrize("seed", range(12))
def test_the_changes_are_those_that_a_walk_finds(tmp_path, seed):
    play(tmp_path, seed)


def test_they_are_also_when_no_watch_can_be_had(tmp_path, monkeypatch):
    monkeypatch.setattr(notices, "_WANTED", 0)  # The kernel refuses that, as it does one watch too many.
    play(tmp_path, 0)


def test_they_are_also_after_more_changes_than_the_kernel_keeps(tmp_path):
    write(tmp_path / "late", "old")
    watch = WatchedCopy("/app", str(tmp_path))
    watch.start()
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for number in range(int(limit.read()) // 2):
            (tmp_path / f"busy-{number % 2}").touch()
            (tmp_path / f"busy-{number % 2}").unlink()
    write(tmp_path / "late", "newer")
    assert watch.changed() == ["/app/late"]


def test_a_later_script_costs_a_look_at_what_it_has_touched(tmp_path, monkeypatch):
    for number in range(50):
        write(tmp_path / f"{number}/source", "old")
    watch = WatchedCopy("/app", str(tmp_path))
    watch.start()
    looked_at = []
    monkeypatch.setattr(watched_copy, "status_of", lambda path: looked_at.append(path) or tree.status_of(path))

    watch.start()
    write(tmp_path / "7/source", "newer")

    assert watch.changed() == ["/app/7/source"]
    assert looked_at == [f"{tmp_path}/7/source"]


@pytest.mark.parametrize("data_at", [[], [0], [1 << 20], [0, 5 << 20, (8 << 20) - 4]])
def test_a_sparse_file_is_copied_with_its_holes(tmp_path, data_at):
    source, copy = tmp_path / "source", tmp_path / "copy"
    with source.open("wb") as file:
        file.truncate(8 << 20)
        for position in data_at:
            file.seek(position)
            file.write(b"data")

    tree.copy_file(str(source), str(copy))

    assert copy.read_bytes() == source.read_bytes()
    assert copy.stat().st_blocks * tree.BLOCK_SIZE < 1 << 20
