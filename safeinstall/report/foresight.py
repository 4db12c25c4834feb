"""What a held script will need once it has what it asked for, so that one command is enough.

A script that is refused one step never gets to the next. These are the next steps that its run gives away.
"""

import posixpath
import re
from collections.abc import Sequence

from safeinstall.files import is_within
from safeinstall.policy.findings import Finding, Grant
from safeinstall.policy.load import load_profile_data

_DOWNLOAD_FOLDERS = ("~/.cache", "~/.local/share")
_TEMPORARY_ENDING = re.compile(r"[.~_-].*[0-9]{3}|.*(tmp|temp)\b", re.IGNORECASE)


def redirect_hosts(needed: Sequence[Grant]) -> list[Grant]:
    """Return the hosts to which those that are needed are known to send a download."""
    hosts = [grant.value for grant in needed if grant.kind == "host"]
    if not hosts:
        return []
    redirects = load_profile_data("redirects")
    grants = []
    for host in hosts:
        grants += [Grant("host", target) for target in redirects.get(host, ())]
    return grants


def download_folders(needed: Sequence[Grant], warnings: Sequence[Finding]) -> list[Grant]:
    """Return the throwaway folders that a script made ready for a download. Without a grant, that would be lost."""
    if not any(grant.kind == "host" for grant in needed):
        return []
    grants = []
    for warning in warnings:
        if warning.rule != "dropped-write" or warning.grant is None:
            continue
        if posixpath.dirname(warning.grant.value) in _DOWNLOAD_FOLDERS:
            grants.append(warning.grant)
    return grants


def missed_by_own_script(warnings: Sequence[Finding]) -> list[Grant]:
    """Return the user's tools and the repository's files that a script of the project looked for before it failed."""
    grants = []
    for warning in warnings:
        grant = warning.grant
        if warning.rule != "hidden-file" or grant is None:
            continue
        if grant.kind == "exec" or is_within(grant.value, ".."):
            grants.append(grant)
    return grants


def temporary_pattern(grant: Grant, needed: Sequence[Grant]) -> str | None:
    """Return a pattern for the names under which a granted file is first written, if this grant has such a name.

    A program writes `a.json.4711` and renames it to `a.json`. In the next run the number is another.
    """
    if grant.kind != "write":
        return None
    folder, name = posixpath.split(grant.value)
    for other in needed:
        other_folder, final_name = posixpath.split(other.value)
        if other.kind != "write" or other_folder != folder:
            continue
        for start in (final_name, f".{final_name}"):
            if name.startswith(start) and _TEMPORARY_ENDING.match(name, len(start)):
                return posixpath.join(folder, f"{name[: len(start) + 1]}*")
    return None
