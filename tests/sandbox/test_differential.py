"""Generated programs, each run in a real sandbox under both tracers. Their events must be the same, one for one."""

from random import Random

import pytest

from safeinstall.core.sandbox import run
from safeinstall.trace.builtin import reader
from tests.support.snapshot import remove, snapshot

PRELUDE = """
import os, socket, subprocess, threading
def attempt(step):
    try: step()
    except (OSError, subprocess.SubprocessError): pass
def in_child(step):
    child = os.fork()
    if child == 0: attempt(step); os._exit(3)
    os.waitpid(child, 0)
def in_thread(step):
    thread = threading.Thread(target=attempt, args=[step]); thread.start(); thread.join()
def unix(): return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
os.mkdir("/work/top"); os.chdir("/work/top"); os.makedirs("a/b"); open("a/c", "w").close(); os.symlink("a/b", "l")
held = os.open("a", os.O_RDONLY)
"""
NAMES = ["a", "a", "a", "b", "c", "l", "new", "other", ".", "é \n\udcff"]
STARTS = ["", "", "", "/work/top/", "/proc/self/cwd/", "/proc/self/root/work/top/", "a/../", "l/../", "/dev/fd/3/"]
STEPS = [
    "os.close(os.open({0}, os.O_RDONLY))",
    "os.close(os.open({0}, os.O_RDONLY | os.O_NOFOLLOW))",
    "os.close(os.open({0}, os.O_RDONLY, dir_fd=held))",
    "os.close(os.open({0}, os.O_PATH))",
    "os.close(os.open({0}, os.O_WRONLY | os.O_TRUNC))",
    "os.close(os.open({0}, os.O_WRONLY | os.O_CREAT))",
    "os.close(os.open({0}, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=held))",
    "os.listdir({0})",
    "os.stat({0})",
    "os.lstat({0})",
    "os.stat({0}, dir_fd=held)",
    "os.statvfs({0})",
    "os.readlink({0})",
    "os.access({0}, os.X_OK)",
    "os.mkdir({0})",
    "os.mkdir({0}, dir_fd=held)",
    "os.rmdir({0})",
    "os.unlink({0})",
    "os.truncate({0}, 0)",
    "os.chmod({0}, 0o751)",
    "os.fchmod(os.open({0}, os.O_RDONLY), 0o700)",
    "os.utime({0}, follow_symlinks=False)",
    "os.symlink({0}, {1})",
    "os.link({0}, {1})",
    "os.rename({0}, {1})",
    "os.rename({0}, {1}, src_dir_fd=held)",
    "os.chdir({0}) or os.stat('c') or os.chdir('/work/top')",
    "subprocess.run([{0}], pass_fds=[held])",
    "subprocess.run(['/bin/cat', {0}], cwd={1}, capture_output=True, pass_fds=[held])",
    "unix().connect({0})",
    "unix().sendto(b'x', '\\0' + {0})",
    "socket.socket(type=socket.SOCK_DGRAM).sendmsg([b'x'], [], 0, ('127.0.0.1', 9))",
]


@pytest.fixture(autouse=True)
def links_from_the_trace_alone(monkeypatch):
    """strace's reader asks the disk about a name that is new to it, and may find a link that was made later."""
    link_reader = run.link_reader

    def without_the_programs_own(*args):
        readlink = link_reader(*args)
        return lambda path: None if path.startswith("/work/") else readlink(path)

    monkeypatch.setattr(run, "link_reader", without_the_programs_own)


def program(seed):
    random = Random(seed)

    def path():
        return repr(random.choice(STARTS) + "/".join(random.choices(NAMES, k=random.randint(1, 2))))

    lines = [PRELUDE]
    for _ in range(300):
        how = random.choices(["attempt", "in_child", "in_thread"], [10, 1, 1])[0]
        lines.append(f"{how}(lambda: {random.choice(STEPS).format(path(), path())})")
    return "\n".join(lines)


def events_under(boxes, tracer, script):
    """The events from the prelude on, with processes numbered in the order of their births."""
    boxes.env["SAFEINSTALL_TRACER"] = tracer
    remove(boxes.work)
    boxes.work.mkdir()
    ran = boxes.run(script, python=True)
    assert ran.result.exit_code == 0, ran
    numbers = {0: 0}
    events = []
    for event in ran.events:
        pid, parent = (numbers.setdefault(number, len(numbers)) for number in (event.pid, event.parent))
        events.append(event._replace(pid=pid, parent=parent))
    return events


def by_process(events):
    """A parent and its child run side by side for a moment, so only each one's own order is fixed."""
    return sorted(events, key=lambda event: event.pid)


@pytest.mark.parametrize("seed", range(3))
def test_both_tracers_give_the_same_events(bubblewrap, seed):
    script = program(seed)
    builtin = events_under(bubblewrap, "builtin", script)
    assert len({event.op for event in builtin}) >= 13
    assert by_process(builtin) == by_process(events_under(bubblewrap, "strace", script))


def test_both_tracers_give_the_same_events_in_a_container(container):
    script = program("container")
    assert by_process(events_under(container, "builtin", script)) == by_process(
        events_under(container, "strace", script)
    )


def test_the_comparison_notices_a_planted_fault(bubblewrap, monkeypatch):
    script = program(0)
    monkeypatch.setitem(reader._RESULTS, "20", "ENOENT")
    builtin = events_under(bubblewrap, "builtin", script)
    assert by_process(builtin) != by_process(events_under(bubblewrap, "strace", script))


@pytest.mark.parametrize("seed", range(3))
def test_landlocks_supervisor_does_what_the_kernel_does(make_boxes, seed):
    """It makes the calls itself, so their results and the files that they leave are compared too."""
    script = program(f"landlock {seed}").replace("O_PATH", "O_RDONLY")  # The one becomes the other there.
    seen = {}
    for name in ("bubblewrap", "landlock"):
        with make_boxes(f"{name}-ordinary") as boxes:
            events = events_under(boxes, "builtin", script)
            seen[name] = (by_process(events), snapshot(boxes.work))
    assert seen["landlock"] == seen["bubblewrap"]
