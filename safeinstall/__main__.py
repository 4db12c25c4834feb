"""The entry point. It loads only what the command needs: `npm ...` never waits for Typer."""

import io
import os
import sys

from safeinstall.errors import EXIT_INTERRUPTED, SafeinstallError, StorageError


def main(args: list[str] | None = None, env: dict[str, str] | None = None) -> None:
    """`env` is the environment that npm should get, if a shim has kept it from its shell."""
    if sys.getfilesystemencoding() != "utf-8":
        _restart_in_utf8(args, env)
    _use_utf8_streams()
    from safeinstall.cli.front import dispatch

    try:
        sys.exit(dispatch(sys.argv[1:] if args is None else args, env))
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except BrokenPipeError:
        os._exit(141)  # As if by SIGPIPE, and without Python's complaint when it flushes stdout.
    except OSError as error:
        fail(StorageError(f"{error}.", "Check the path, its permissions and the free space."))
    except SafeinstallError as error:
        fail(error)


def _restart_in_utf8(args: list[str] | None, env: dict[str, str] | None) -> None:
    """Replace this process with one in Python's UTF-8 mode.

    Node, policies and traces spell names in UTF-8 whatever the locale is. In another encoding, one file would have two
    names here, and a rule for one would miss the other.
    """
    from safeinstall.launch import LAUNCHER, original_environment

    words = sys.orig_argv[1:] if args is None else [*LAUNCHER[1:], "safeinstall", *args]
    os.execve(sys.executable, [sys.executable, "-X", "utf8", *words], env or original_environment())


def _use_utf8_streams() -> None:
    """Let no text fail to be read or printed, whatever PYTHONIOENCODING says."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def fail(error: SafeinstallError) -> None:
    from safeinstall.core.redactor import scrub
    from safeinstall.text import inert

    print(f"safeinstall: error: {inert(scrub(error.cause))}\n  {inert(scrub(error.remedy))}", file=sys.stderr)
    sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
