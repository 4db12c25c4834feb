"""git in the manager's sandbox, which has no key and no network. Each repository comes from a mirror on the host."""

import re
from collections.abc import Sequence

from safeinstall.core.access.manager import MIRRORS_FOLDER
from safeinstall.managers.interface import Gate
from safeinstall.managers.line_server import Answer
from safeinstall.managers.stubbed.specs import repository_at

_UPLOAD_PACK = re.compile(rf"git-upload-pack '(?P<mirror>{MIRRORS_FOLDER}/\w+)'")
_ADDRESS = re.compile(r"[\w+]+://|[\w.-]+@[\w.-]+:|/")
_VALUED = ("-c", "-C", "--depth", "--branch", "-b")
_NAME_A_REPOSITORY = ("ls-remote", "clone", "fetch", "remote")


def is_upload_pack(command: str) -> bool:
    """Whether it is the other half of a clone from a mirror, which git starts by way of the shell."""
    return _UPLOAD_PACK.fullmatch(command) is not None


def answer_git(args: Sequence[str], gate: Gate, system_path: str, *, is_shell: bool) -> Answer:
    """Return what the stub is to do in git's place."""
    variables = {"PATH": system_path, "HOME": "/tmp", "GIT_CONFIG_NOSYSTEM": "1", "GIT_ALLOW_PROTOCOL": "file"}
    upload = _UPLOAD_PACK.fullmatch(args[-1]) if is_shell else None
    if upload:
        return {"become": ["git", "upload-pack", upload["mirror"]], "env": variables | {"GIT_PROTOCOL": "version=2"}}

    if len(args) > 2 and args[0] == "-C":  # See inside/only-stub.js.
        address = f"file://{args[1]}"
        folder = gate.mirror(address, repository_at(address), None).removeprefix("file://")
        return {"become": ["git", "-C", folder, *args[2:]], "env": variables}

    places = [index for index, word in enumerate(args) if _is_word(args, index)]
    command = args[places[0]] if places else ""
    addresses = [index for index in places[1:] if _ADDRESS.match(args[index])]
    if command not in _NAME_A_REPOSITORY or not addresses:
        return {"become": ["git", *args], "env": variables}
    index = addresses[0]
    address = f"file://{args[index]}" if args[index].startswith("/") else args[index]
    source = repository_at(address)
    if command == "ls-remote":
        return {"code": 0, "stdout": gate.list_refs(address, source)}
    mirror = gate.mirror(address, source, None)
    return {"become": ["git", *args[:index], mirror, *args[index + 1 :]], "env": variables}


def _is_word(args: Sequence[str], index: int) -> bool:
    """Whether the argument is neither an option nor an option's value."""
    return not args[index].startswith("-") and (index == 0 or args[index - 1] not in _VALUED)
