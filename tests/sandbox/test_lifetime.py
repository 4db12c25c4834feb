"""How a sandbox starts and ends, however that comes about."""

import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from safeinstall.cancel import Cancel
from safeinstall.core.sandbox.run import SandboxResult
from safeinstall.errors import SandboxError, TraceError
from tests.support.processes import processes_under, wait_until

STUBBORN = "trap '' TERM HUP; setsid sleep 50 & touch started; echo started; sleep 50"


def test_the_caller_serves_the_sandboxes_ports(namespaced):
    script = """
import socket
print(socket.create_connection(("127.1.2.3", 443)).recv(99).decode())
socket.socket(type=socket.SOCK_DGRAM).sendto(b"asked", ("127.0.0.1", 53))
"""

    def serve():
        sockets = []

        def answer():
            connection = sockets[1].accept()[0]
            connection.send(connection.getsockname()[0].encode())

        def on_sockets(given):
            sockets.extend(given)
            threading.Thread(target=answer, daemon=True).start()

        callbacks = {"on_sockets": on_sockets}
        ran = namespaced.run_here(script, python=True, tcp_ports=(80, 443), udp_ports=(53,), callbacks=callbacks)
        return ran.stdout, sockets[2].recv(99, socket.MSG_DONTWAIT), [s.getsockname()[1] for s in sockets]

    assert namespaced.call(serve) == ("127.1.2.3\n", b"asked", [80, 443, 53])


def test_cancelling_kills_everything(each):
    def cancelled():
        cancel, alive = Cancel(), {}

        def on_output(*_):
            alive.update(processes_under(each.root))
            cancel.set()

        ran = each.run_here(STUBBORN, callbacks={"cancel": cancel, "on_output": on_output})
        return ran.result, alive, processes_under(each.root)

    result, before, after = each.call(cancelled)

    assert result == SandboxResult(None, cancelled=True)
    assert any(STUBBORN in command for command in before.values())
    assert after == {}


def test_a_callbacks_error_passes_through_and_leaves_nothing(bubblewrap):
    def on_output(*_):
        raise BrokenPipeError

    def leaked_descriptors():
        before = os.listdir("/proc/self/fd")
        with pytest.raises(BrokenPipeError):
            bubblewrap.run_here(STUBBORN, tcp_ports=(80,), callbacks={"on_output": on_output})
        return set(os.listdir("/proc/self/fd")) - set(before), processes_under(bubblewrap.root)

    assert bubblewrap.call(leaked_descriptors) == (set(), {})


def test_killing_the_caller_kills_the_sandbox(each):
    caller = each.fork(lambda: each.run_here(STUBBORN))
    wait_until((each.work / "started").exists)
    assert any(STUBBORN in command for command in processes_under(each.root).values())

    os.kill(caller, signal.SIGKILL)
    os.waitpid(caller, 0)

    wait_until(lambda: not processes_under(each.root), timeout=20)


@pytest.mark.parametrize(("generations", "error"), [(1, TraceError), (2, SandboxError)])
def test_a_dead_tracer_or_launcher_is_an_error(bubblewrap, generations, error):
    def kill_an_ancestor(_, data):
        if not data.startswith(b"started"):
            return
        pid = min(pid for pid, command in processes_under(bubblewrap.root).items() if STUBBORN in command)
        for _ in range(generations):
            with open(f"/proc/{pid}/stat") as status:
                pid = int(status.read().rpartition(")")[2].split()[1])
        os.kill(pid, signal.SIGKILL)

    with pytest.raises(error):
        bubblewrap.run(STUBBORN, callbacks={"on_output": kill_an_ancestor})
    assert processes_under(bubblewrap.root) == {}


@pytest.mark.parametrize("traced", [True, False])
def test_how_the_command_ended_is_reported(bubblewrap, traced):
    assert bubblewrap.run("kill -KILL $$", traced=traced).result == SandboxResult(137, "SIGKILL")
    assert bubblewrap.run("kill -35 $$", traced=traced).result == SandboxResult(163, "SIGRT_3")
    with pytest.raises(SandboxError, match="No such file"):
        bubblewrap.run("", argv=("/absent",), traced=traced)


def test_sandboxes_run_side_by_side(each):
    def meet():
        script = "touch {0}; until [ -e a -a -e b -a -e c ]; do sleep 0.02; done; echo {0}".format
        with ThreadPoolExecutor() as pool:
            return [ran.stdout for ran in pool.map(each.run_here, map(script, "abc"))]

    assert each.call(meet) == ["a\n", "b\n", "c\n"]
