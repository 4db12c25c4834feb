"""The small shell scripts that some package managers write into a `.bin`, where others make a link."""

import os
import re

from safeinstall.core.tree import is_plain_file

_LARGEST = 1 << 16
# Its last `exec` ends in the target, from its own folder: "$basedir/../a/cli.js" or "$basedir_abs"/'../a/cli.js'.
_TARGET = re.compile(
    r"""^\s*(?:exec )?.*"\$basedir(?:/(?P<double>[^"]+)"|_abs"/'(?P<single>[^']+)') +"\$@"$""", re.MULTILINE
)


def shim_target(path: str, on_host: str) -> str | None:
    """Return the file that the shim at `path` says it starts. `on_host` is where to read it.

    That is a claim: it holds only for a shim that the package manager itself has written.
    """
    if not is_plain_file(on_host) or os.path.getsize(on_host) > _LARGEST:
        return None
    with open(on_host, errors="replace") as file:
        text = file.read()
    targets = list(_TARGET.finditer(text))
    if not text.startswith("#!/bin/sh\n") or not targets:
        return None
    target = targets[-1]["double"] or targets[-1]["single"]
    return os.path.normpath(os.path.join(os.path.dirname(path), target))
