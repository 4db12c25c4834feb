"""Every error that we expect, with its cause, its remedy and its exit code."""

EXIT_USAGE = 64
EXIT_ERROR = 69
EXIT_HELD = 75
EXIT_BLOCKED = 77
EXIT_POLICY = 78
EXIT_INTERRUPTED = 130


class SafeinstallError(Exception):
    """A failure that the user can act on. Library code raises it; only the CLI prints it."""

    exit_code = EXIT_ERROR
    rule = "error"  # Its name among a report's findings.

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause} {remedy}")
        self.cause = cause
        self.remedy = remedy


class UsageError(SafeinstallError):
    """The command line, or a file that it names, makes no sense."""

    exit_code = EXIT_USAGE
    rule = "usage"


class PolicyError(SafeinstallError):
    """A policy or behaviour lock cannot be read."""

    exit_code = EXIT_POLICY
    rule = "unreadable-policy"


class SandboxError(SafeinstallError):
    """No sandbox can be started, or one died."""

    rule = "no-sandbox"


class TraceError(SafeinstallError):
    """The evidence is unreadable or incomplete, so the script cannot be judged."""

    rule = "incomplete-trace"


class ManagerError(SafeinstallError):
    """The package manager is missing, or is asked for something that we cannot gate."""

    rule = "unsupported"


class StorageError(SafeinstallError):
    """The project, the stage or our own state cannot be read or written."""

    rule = "storage"


class Refused(Exception):
    """The gate's "no" to one request of a package manager, which then goes on or fails as it sees fit.

    The reason is already among the findings, or is the manager's to report.
    """
