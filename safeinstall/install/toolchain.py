"""The programs that a script finds: the user's node and npm, Node's headers, and our stand-ins."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from safeinstall.core.decoys import write_stand_ins
from safeinstall.core.sandbox.spec import Mount
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.managers.npm.locate import JS_DIR
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.model import Grants

JS = "/run/safeinstall/js"
_TOOLS = "/run/safeinstall/tools"
_GRANTED = "/run/safeinstall/granted"
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


class Toolchain:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._npm = context.invocation.npm.root

    def npm_mounts(self) -> list[Mount]:
        """In a global install, npm may be among the staged packages already."""
        layout = self._context.layout
        staged = any(top and is_within(self._npm, f"{top}/node_modules") for top in (layout.global_lib, layout.root))
        own = [] if staged and not self._context.invocation.is_clean_install else [Mount(Path(self._npm), self._npm)]
        return [Mount(Path(JS_DIR), JS), *own]

    @cached_property
    def headers(self) -> str:
        """Without local headers, node-gyp would try to download them."""
        invocation = self._context.invocation
        chosen = os.path.realpath(invocation.settings["nodedir"]) if invocation.settings["nodedir"] else ""
        usable = chosen and chosen != invocation.node.headers and os.path.isfile(f"{chosen}/include/node/node_api.h")
        return chosen if usable else self._context.backend.headers

    @cached_property
    def shell(self) -> str:
        """By absolute path: PATH starts with folders that packages fill."""
        chosen: str = self._context.invocation.settings["script-shell"] or "/bin/sh"
        return chosen if "/" in chosen else shutil.which(chosen, path=self._context.backend.path) or f"/bin/{chosen}"

    @cached_property
    def folders(self) -> tuple[str, ...]:
        backend = self._context.backend
        return (self._npm, f"{self.headers}/include/node", *(mount.target for mount in backend.mounts))

    @cached_property
    def _tools(self) -> Path:
        tools = self._context.scratch / f"tools-{next(self._context.numbers)}"
        for name, programs in (("first", knowledge().login_programs), ("last", knowledge().downloaders)):
            (tools / name).mkdir(parents=True)
            write_stand_ins(str(tools / name), programs)
        (tools / "first/node").symlink_to(self._context.backend.node)
        for tool in ("npm", "npx"):
            (tools / "first" / tool).symlink_to(f"{self._npm}/bin/{tool}-cli.js")
        return tools

    def missed_program(self, path: str) -> str | None:
        """A search that gets to the last folder on a script's PATH has found nothing."""
        folder, name = os.path.split(path)
        found = folder == f"{_TOOLS}/last" and shutil.which(name, path=self._context.invocation.npm.env.get("PATH"))
        return name if found and "/node_modules/" not in found else None

    def script_mounts(self, grants: Grants, box: Path) -> Iterator[Mount]:
        yield Mount(Path(JS_DIR), JS)
        yield Mount(Path(self._npm), self._npm)
        yield Mount(self._tools, _TOOLS)
        if self.headers != self._context.backend.headers:
            yield Mount(Path(f"{self.headers}/include/node"), f"{self.headers}/include/node")
        if grants.exec or grants.hosts:
            (box / "granted").mkdir()
            yield Mount(box / "granted", _GRANTED)
            yield from self._granted_programs(grants, box / "granted")
            (box / "granted/ca.pem").write_bytes(self._certificates)

    def _granted_programs(self, grants: Grants, folder: Path) -> Iterator[Mount]:
        """A granted program may be one that we stand in for, or lie where the sandbox does not reach."""
        context = self._context
        for name in grants.exec:
            wanted = context.layout.places.expand(name) if "/" in name else name
            found = shutil.which(wanted, path=context.invocation.npm.env.get("PATH"))
            if (
                found
                and "/node_modules/" not in found
                and not matches(os.path.basename(found), context.policy.deny.exec)
            ):
                real = os.path.realpath(found)
                if (
                    not is_within(real, context.layout.project or "\0")
                    and not (folder / os.path.basename(found)).is_symlink()
                ):
                    (folder / os.path.basename(found)).symlink_to(real)
                    if not is_within(real, "/usr"):
                        yield Mount(Path(real), real)

    @cached_property
    def _certificates(self) -> bytes:
        """The user's extra authorities, which a download through a company's proxy needs."""
        invocation = self._context.invocation
        named = (invocation.settings["cafile"], invocation.npm.env.get("NODE_EXTRA_CA_CERTS"))
        texts = (Path(path).read_bytes() for path in dict.fromkeys(named) if path and os.path.isfile(path))
        return b"".join(found + b"\n" for text in texts for found in _CERTIFICATE.findall(text))

    def variables(self, grants: Grants, offered: Mapping[str, str]) -> dict[str, str]:
        context = self._context
        from_npm = [
            each
            for each in offered.get("PATH", "").split(":")
            if each.endswith(("/node_modules/.bin", "/node-gyp-bin"))
        ]
        path = [
            *from_npm,
            *([_GRANTED] if grants.exec else []),
            f"{_TOOLS}/first",
            context.backend.path,
            f"{_TOOLS}/last",
        ]
        variables = {
            "PATH": ":".join(path),
            "HOME": context.layout.home,
            "NODE": context.backend.node,
            "npm_node_execpath": context.backend.node,
            "npm_config_cache": f"{context.layout.home}/.npm",
        }
        if self.headers:
            variables["npm_config_nodedir"] = self.headers
        if grants.hosts and self._certificates:
            variables["NODE_EXTRA_CA_CERTS"] = f"{_GRANTED}/ca.pem"
        return variables
