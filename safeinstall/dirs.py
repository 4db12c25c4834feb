"""Where our own files live, and what they are called."""

import os
import pwd
from pathlib import Path

from safeinstall.errors import StorageError

PROJECT_POLICY = "safeinstall.yaml"
BEHAVIOUR_LOCK = "safeinstall.lock"
POLICY_AND_LOCK = (PROJECT_POLICY, "safeinstall.yml", BEHAVIOUR_LOCK)  # A policy by the second name stops an install.
USER_POLICY = "policy.yaml"
MACHINE_POLICY = Path("/etc/safeinstall/policy.yaml")  # No option or variable moves it.
OUR_PREFIX = ".safeinstall"  # Of the record and the stages in a node_modules.

_SET_HOME = "Set HOME to the absolute path of a folder that you can write."


def home_dir() -> Path:
    """Return HOME or, if that is unset or empty, the home folder of the user's account."""
    home = os.environ.get("HOME")
    if not home:
        try:
            home = pwd.getpwuid(os.getuid()).pw_dir
        except KeyError:
            raise StorageError(f"HOME is not set, and user {os.getuid()} has no account here.", _SET_HOME) from None
    if not os.path.isabs(home):  # It would lie in the project, which could then supply the user's policy.
        raise StorageError(f"The home folder {home!r} is not an absolute path.", _SET_HOME)
    return Path(home)


def _xdg(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    # The XDG specification says to ignore a relative value.
    return (Path(base) if os.path.isabs(base) else home_dir() / default) / "safeinstall"


def config_dir() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def cache_dir() -> Path:
    """What can be deleted at the cost of time alone."""
    return _xdg("XDG_CACHE_HOME", ".cache")


def state_dir() -> Path:
    """Traces, journals, the audit log and the key."""
    return _xdg("XDG_STATE_HOME", ".local/state")


def data_dir() -> Path:
    return _xdg("XDG_DATA_HOME", ".local/share")


def our_folders() -> tuple[str, ...]:
    """Return the real path of each of those folders, and of the machine's. No script may see or change them."""
    folders = [cache_dir(), config_dir(), data_dir(), state_dir()]
    if os.path.isdir(MACHINE_POLICY.parent):
        folders.append(MACHINE_POLICY.parent)
    return tuple(os.path.realpath(folder) for folder in folders)


def shipped(name: str) -> Path:
    """A top-level file of the repository, which a wheel carries inside the package."""
    package = Path(__file__).parent
    return package / name if (package / name).exists() else package.parent / name
