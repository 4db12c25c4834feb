"""Where our own files live."""

import os
from pathlib import Path


def _xdg(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    # The XDG specification says to ignore a relative value.
    return (Path(base) if os.path.isabs(base) else Path.home() / default) / "safeinstall"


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
    """Return the real path of each of those folders. No script may see or change them, wherever they lie."""
    return tuple(os.path.realpath(folder) for folder in (cache_dir(), config_dir(), data_dir(), state_dir()))


def shipped(name: str) -> Path:
    """A top-level file of the repository, which a wheel carries inside the package."""
    package = Path(__file__).parent
    return package / name if (package / name).exists() else package.parent / name
