"""pnpm's own records of an install. They must read as if pnpm had run with the user's settings, and not with ours."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from safeinstall.core.manifest import read_json, table
from safeinstall.core.tree import is_plain_folder, set_times
from safeinstall.managers.pnpm.workspace import LOCKFILE
from safeinstall.managers.stubbed.dialect import OnHost
from safeinstall.managers.stubbed.documents import read_table

MODULES_FILE = "node_modules/.modules.yaml"

_CONFIG_DEPENDENCIES = "node_modules/.pnpm-config"
_STATE_FILES = ("node_modules/.pnpm-workspace-state-v1.json", "node_modules/.pnpm-workspace-state.json")
_CHECKSUM = re.compile(rb"^pnpmfileChecksum: .*\r?\n(\r?\n)?", re.MULTILINE)


@contextlib.contextmanager
def without_pnpmfile_checksum(root: str, on_host: OnHost) -> Iterator[None]:
    """Take the checksum out of the lockfile for a while. pnpm would refuse one that no loaded pnpmfile matches."""
    lockfile = Path(on_host(f"{root}/{LOCKFILE}"))
    content = lockfile.read_bytes() if lockfile.is_file() else b""
    shown = _CHECKSUM.sub(b"", content)
    if shown == content:
        yield
        return
    status = lockfile.stat()
    lockfile.write_bytes(shown)
    yield
    lockfile = Path(on_host(f"{root}/{LOCKFILE}"))
    if lockfile.is_file() and lockfile.read_bytes() == shown:
        lockfile.write_bytes(content)
        set_times(str(lockfile), status)


def restore_users_settings(root: str, on_host: OnHost, pnpmfiles: Sequence[str], *, names_store: bool) -> None:
    """Take our pins out of the workspace's state. Otherwise `pnpm run` would find the tree stale."""
    for name in _STATE_FILES:
        if not os.path.isfile(on_host(f"{root}/{name}")):
            continue
        state = read_json(on_host(f"{root}/{name}"))
        settings = {key: value for key, value in table(state, "settings").items() if key != "storeDir" or names_store}
        restored = {**state, "settings": settings, "pnpmfiles": list(pnpmfiles)}
        if state and restored != state:
            Path(on_host(f"{root}/{name}")).write_text(json.dumps(restored, indent=2) + "\n")


def remove_links_into_store(root: str, on_host: OnHost) -> None:
    """Take out the config dependencies that are links into our store. pnpm links the user's when it next starts."""
    folder = f"{root}/{_CONFIG_DEPENDENCIES}"
    if is_plain_folder(on_host(folder)):
        for link in [*Path(on_host(folder)).glob("*"), *Path(on_host(folder)).glob("@*/*")]:
            if link.is_symlink() and is_plain_folder(str(link.parent)):
                link.unlink()


def has_unapproved_builds(root: str, on_host: OnHost) -> bool:
    return bool(read_table(on_host(f"{root}/{MODULES_FILE}"), shown_as=MODULES_FILE).get("ignoredBuilds"))
