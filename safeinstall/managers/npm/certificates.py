"""The user's certificates and keys, for a sandbox that cannot see the files which the settings name."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from safeinstall.core.access.manager import JOB_FOLDER
from safeinstall.managers.npm.invocation import Invocation


class SandboxCertificates(NamedTuple):
    files: dict[str, bytes]  # By their names in JOB_FOLDER.
    settings: dict[str, str]  # The keys of an .npmrc that must name those files.
    variables: dict[str, str]


def certificates_for_sandbox(invocation: Invocation) -> SandboxCertificates:
    files, settings, variables = certificates = SandboxCertificates({}, {}, {})
    for number, (key, path) in enumerate(invocation.config.credential_files().items()):
        name = f"{number}.pem"
        with contextlib.suppress(OSError):  # npm, too, does without one that it cannot read.
            files[name] = Path(path).read_bytes()
        if key.isupper():
            variables[key] = f"{JOB_FOLDER}/{name}"
        else:
            settings[key] = f"{JOB_FOLDER}/{name}"
    if invocation.authorities.uses_store():
        files["store.pem"] = invocation.authorities.store()
        variables["SSL_CERT_FILE"] = f"{JOB_FOLDER}/store.pem"
        if "SSL_CERT_DIR" in invocation.npm.env:  # Its content is in that file, and the system's folder is not wanted.
            variables["SSL_CERT_DIR"] = f"{JOB_FOLDER}/none"
    return certificates
