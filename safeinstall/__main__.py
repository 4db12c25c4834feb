"""The entry point. It loads only what the command needs: `npm ...` never waits for Typer."""

import sys

from safeinstall.errors import EXIT_INTERRUPTED, SafeinstallError, StorageError


def main(args: list[str] | None = None, env: dict[str, str] | None = None) -> None:
    """`env` is the environment that npm should get, if a shim has kept it from its shell."""
    from safeinstall.cli.front import dispatch

    try:
        sys.exit(dispatch(sys.argv[1:] if args is None else args, env))
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except BrokenPipeError:
        import os

        os._exit(141)  # As if by SIGPIPE, and without Python's complaint when it flushes stdout.
    except OSError as error:
        fail(StorageError(f"{error}.", "Check the path, its permissions and the free space."))
    except SafeinstallError as error:
        fail(error)


def fail(error: SafeinstallError) -> None:
    from safeinstall.core.redactor import scrub
    from safeinstall.text import inert

    print(f"safeinstall: error: {inert(scrub(error.cause))}\n  {inert(scrub(error.remedy))}", file=sys.stderr)
    sys.exit(error.exit_code)


if __name__ == "__main__":
    main()
