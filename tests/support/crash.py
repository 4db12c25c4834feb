"""Kill a process at a chosen step of its work on a folder. The product has no switch for that, and needs none."""

import os
import signal
import sys

_CHANGES = ("os.rename", "os.link", "os.remove", "os.mkdir", "os.rmdir", "os.chown", "os.utime", "subprocess.Popen")


def signal_at(step: int, *, after: str, number: int = signal.SIGKILL) -> None:
    """Signal our process group before change number `step`, counted from the first that mentions `after`."""
    count = -1

    def hook(event, arguments):
        nonlocal count
        writes = event == "open" and arguments[2] & os.O_TRUNC
        if (event in _CHANGES or writes) and (count >= 0 or after in repr(arguments[:2])):
            count += 1
            if count == step:
                os.killpg(0, number)

    sys.addaudithook(hook)


if __name__ == "__main__":  # STEP AFTER SIGNAL, then safeinstall's arguments.
    from safeinstall.__main__ import main

    signal_at(int(sys.argv[1]), after=sys.argv[2], number=int(sys.argv[3]))
    main(sys.argv[4:])
