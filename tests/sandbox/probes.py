"""A Python program that tries some calls, each in a child of its own."""

# Runs each expression of PROBES in a child, and prints "ok", its errno's name or its signal's.
PROBING = """
import ctypes, errno, fcntl, json, mmap, os, resource, signal, socket, time
libc = ctypes.CDLL(None, use_errno=True)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
supervisor = os.getppid()
if not (sibling := os.fork()):
    time.sleep(60)
def call(name, *args):
    if getattr(libc, name)(*args) < 0:
        raise OSError(ctypes.get_errno(), name)
def outcome(probe):
    if not (pid := os.fork()):
        try:
            eval(probe)
        except OSError as error:
            os._exit(error.errno)
        except BaseException:
            os._exit(errno.EDOM)
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return signal.Signals(-code).name if code < 0 else errno.errorcode.get(code, "ok")
print(json.dumps({probe: outcome(probe) for probe in PROBES}))
os.kill(sibling, 9)
"""


def probing(probes):
    return f"PROBES = {list(probes)!r}\n{PROBING}"
