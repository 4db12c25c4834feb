"""Each limit ends a script that passes it, and spares the same script when it does less."""

import pytest

from tests.sandbox.boxes import MB
from tests.support.processes import processes_under

LIMITS = {"processes": 20, "memory": 100 * MB, "disk": 20 * MB, "output": 20 * MB, "events": 5000}
PRELUDE = "import ctypes, mmap, os, threading, time\n"
# What each script does with the number N, and the limit that a large N meets.
FLOODS = {
    "forks": ("for _ in range(N): os.fork() or (time.sleep(N - 1), os._exit(0))", "processes"),
    "threads": (
        "for _ in range(N): threading.Thread(target=time.sleep, args=[N], daemon=True).start()",
        "processes",
    ),
    "heap": ("held = b'x' * (N << 22)", "memory"),
    "shared": ("held = mmap.mmap(-1, N << 22); held[::4096] = b'x' * (N << 10)", "memory"),
    "file": ("open('big', 'wb').write(bytes(N << 20))", "disk"),
    "shm": ("open('/dev/shm/big', 'wb').write(bytes(N << 20))", "disk"),
    "fallocate": ("os.posix_fallocate(os.open('/tmp/big', os.O_WRONLY | os.O_CREAT), 0, N << 20)", "disk"),
    "deleted": ("f = open('gone', 'wb'); os.unlink('gone'); f.write(bytes(N << 20))", "disk"),
    "output": ("for _ in range(N): os.write(2, bytes(1 << 20))", "output"),
    "events": ("for i in range(N * 200): os.path.exists(str(i))", "events"),
}
THROUGH_THE_BACKEND = ("forks", "heap", "deleted")  # The others rest on the host's side alone.


def meets_its_limit(boxes, flood):
    script, limit = FLOODS[flood]

    ran = boxes.run(f"{PRELUDE}N = 50\n{script}\ntime.sleep(50)", python=True, limits=LIMITS)

    assert (ran.result.limit, ran.result.exit_code) == (limit, None), ran
    assert len(ran.events) <= LIMITS["events"]
    assert len(ran.streams[2]) <= LIMITS["output"]
    assert processes_under(boxes.root) == {}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_meets_its_limit(bubblewrap, flood):
    meets_its_limit(bubblewrap, flood)


@pytest.mark.parametrize("flood", THROUGH_THE_BACKEND)
def test_a_flood_meets_its_limit_on_each_backend(each, flood):
    meets_its_limit(each, flood)


def test_the_same_work_in_moderation_meets_none(each):
    (each.work / "there before").write_bytes(bytes(30 * MB))
    script = "\n".join([PRELUDE, "N = 1", *(script for script, _ in FLOODS.values()), "time.sleep(0.3)"])

    result = each.run(script, python=True, limits=LIMITS).result

    assert (result.limit, result.exit_code) == (None, 0)


def test_pages_that_children_share_count_once(bubblewrap):
    script = f"{PRELUDE}held = b'x' * (40 << 20)\nos.fork(); os.fork(); time.sleep(0.4)"

    assert bubblewrap.run(script, python=True, limits=LIMITS).result.limit is None


def test_disk_is_checked_once_more_at_the_end(bubblewrap):
    assert bubblewrap.run("fallocate -l 30M big", limits=LIMITS).result.limit == "disk"


def test_a_file_that_could_fill_the_disk_at_once_is_refused(bubblewrap):
    assert bubblewrap.run("truncate -s 10M sparse", limits=LIMITS).result.limit is None
    assert bubblewrap.run("fallocate -l 2G big; true", limits=LIMITS).result.limit == "disk"
    assert (bubblewrap.work / "big").stat().st_size == 0


def test_time(bubblewrap):
    result = bubblewrap.run("sleep 50", limits={"time": 0.2}).result

    assert (result.limit, result.exit_code) == ("time", None)


@pytest.mark.parametrize("traced", [True, False])
def test_a_child_may_linger_only_so_long(bubblewrap, traced):
    brief = bubblewrap.run("setsid sh -c 'sleep 0.2; echo late' &", traced=traced)
    endless = bubblewrap.run("setsid sleep 50 & exit 3", traced=traced, limits={"linger": 0.1})

    assert (brief.result.limit, brief.stdout) == (None, "late\n")
    assert (endless.result.limit, endless.result.exit_code) == ("linger", 3)
    assert processes_under(bubblewrap.root) == {}
