"""Answers the hook inside npm (see npm/js/). It takes nothing in a request on trust that it can check."""

import contextlib
import json
import os
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Self

from safeinstall.core.stage.tree import is_folder, is_plain_path
from safeinstall.errors import ManagerError, StorageError
from safeinstall.files import is_within
from safeinstall.install.context import Context
from safeinstall.install.git_sources import GitSources, host_of
from safeinstall.install.ledger import Refused
from safeinstall.install.releases import ReleaseChecks, too_young
from safeinstall.install.script import Scripts
from safeinstall.install.script_types import Request
from safeinstall.managers.npm.invocation import Source
from safeinstall.managers.npm.lockfile import locked_versions
from safeinstall.policy.findings import Finding, Package
from safeinstall.policy.match import host_denied

BROKER_PORT = 29518
_LONGEST_REQUEST = 64 << 20

Message = Mapping[str, Any]


class Broker:
    def __init__(self, context: Context, scripts: Scripts, git: GitSources, checkouts: str) -> None:
        self.greeted = False  # The hook has shown that it is in place.
        self.reified = False
        self.plan_checked = False
        self._context = context
        self._scripts = scripts
        self._git = git
        self._checkouts = checkouts
        self._releases = ReleaseChecks(context)
        self._rounds: dict[int, Callable[[Any], None]] = {}
        self._staged = threading.Event()
        self._threads: list[threading.Thread] = []
        self._listener: socket.socket | None = None

    def __enter__(self) -> Self:
        self._spawn(self._fill_stage)
        return self

    def __exit__(self, *_: object) -> None:
        """npm has ended, so whatever it still waited for is ended too."""
        self._scripts.abandon()
        if self._listener:
            with contextlib.suppress(OSError):
                self._listener.shutdown(socket.SHUT_RDWR)
        while self._threads:
            self._threads.pop(0).join()

    def serve(self, listener: socket.socket) -> None:
        self._listener = listener
        self._spawn(lambda: self._accept(listener))

    def _spawn(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:  # Whatever it is, it must fail the install.
                self._context.ledger.fail(error)

        thread = threading.Thread(target=guarded, name="broker", daemon=True)
        thread.start()
        self._threads.append(thread)

    def _fill_stage(self) -> None:
        try:
            self._context.staging.fill_modules()
        except Exception as error:
            self._context.ledger.fail(error)
        self._staged.set()

    def _accept(self, listener: socket.socket) -> None:
        with listener:
            listener.setblocking(True)
            for connection in _connections(listener):
                self._spawn(partial(self._answer, connection))

    def _answer(self, connection: socket.socket) -> None:
        with connection:
            line = b""
            with contextlib.suppress(OSError), connection.makefile("rb") as reader:
                line = reader.readline(_LONGEST_REQUEST)
            if not line.endswith(b"\n"):
                return  # npm died as it asked, so nothing follows from the question.
            request = json.loads(line)
            try:
                answer = getattr(self, f"_on_{request['op']}")(request) or {}
            except Refused as refusal:
                answer = {"refused": str(refusal)}
            except Exception as error:
                self._context.ledger.fail(error)
            if not self._context.ledger.stop.is_set():
                with contextlib.suppress(OSError):
                    connection.sendall(json.dumps(answer).encode() + b"\n")

    def _on_ready(self, request: Message) -> None:
        self.greeted = True
        # It would drop the missing ones from the lockfile.
        if len(request["workspaces"]) != len(self._context.invocation.workspaces):
            raise ManagerError(
                "npm does not find all of the project's workspaces in its sandbox.",
                "If `workspaces` leads through a link, name the real folder there.",
            )
        self._staged.wait()
        self._context.progress.step("resolving and fetching")

    def _on_reified(self, request: Message) -> None:
        self.reified |= not self._context.packages.checkout_of(request["path"])

    def _on_stray(self, request: Message) -> None:
        raise ManagerError(
            f"npm tried to start {request['program']}, which is no lifecycle script.", "Please report this."
        )

    def _on_unwritten(self, request: Message) -> None:
        raise StorageError(
            f"npm could not unpack a package ({request['message']}).",
            "Free some disk space, then run the command again.",
        )

    # The tree

    def _on_young(self, request: Message) -> Message:
        locked = locked_versions(self._context.packages.lock)
        return {"versions": too_young(self._context.policy, request["name"], request["times"], locked)}

    def _on_plan(self, request: Message) -> Message:
        packages = self._context.packages
        paths = packages.add(request["nodes"], from_disk=False)
        self._releases.check_names(paths)
        layout = self._context.layout
        if os.path.realpath(request["tree"]) in (layout.root, layout.global_lib):
            self.plan_checked = True
        return {"foreign": [path for path in paths if packages.foreign_source(path)]}

    def _on_build(self, request: Message) -> Message:
        packages = self._context.packages
        packages.unpacked.update(request["unpacked"])
        self._releases.check_names(packages.add(request["nodes"], from_disk=True))
        packages.building.update(request["building"])
        if self._context.invocation.command == "rebuild":  # It plans no tree.
            self.plan_checked = True
        subjects = self._releases.subjects(request["picked"])
        known = self._releases.known(subjects)
        number = next(self._context.numbers)
        self._rounds[number] = lambda fetched: self._releases.judge(subjects, known, fetched)
        wanted = {(each.package.name, each.package.version): each.has_scripts for each in subjects}
        missing = [
            {"name": key[0], "version": key[1], "thorough": thorough}
            for key, thorough in wanted.items()
            if key not in known
        ]
        alone = [path for path in request["building"] if self._scripts.runs_alone(path)]
        return {"round": number, "wanted": missing, "alone": alone}

    def _on_releases(self, request: Message) -> None:
        self._rounds.pop(request["round"])(request["histories"])

    # Sources other than a registry

    def _hold(self, finding: Finding | None) -> None:
        if finding:
            self._context.ledger.add([finding])
            raise Refused(finding.message)

    def _on_resolve(self, request: Message) -> None:
        source = Source(**request["source"])
        package = Package(request["name"] or source.place, "", "git" if source.type == "git" else "url", source.place)
        self._hold(self._context.packages.check_source(source, package, resolving=True))

    def _on_unpack(self, request: Message) -> None:
        self._hold(self._context.packages.check_unpacking(request["path"]))

    def _approved(self, request: Message) -> Source:
        source = Source(**request["source"])
        packages = self._context.packages
        package = Package(source.place.rpartition("/")[2].removesuffix(".git"), "", "git", source.place)
        if (host := host_of(source)) and host_denied(self._context.policy.deny.hosts, host):
            message = f"would be fetched from {host}, which the policy denies"
            self._hold(Finding("denied", "block", message, package, subject=host))
        if not packages.is_approved(source):
            self._hold(packages.check_source(source, package, resolving=False))
        if folder := request.get("checkout"):
            if os.path.dirname(folder) != self._checkouts or not is_plain_path(folder):
                raise ManagerError(f"npm would check out a git dependency in {folder}.", "Please report this.")
            packages.checkouts[folder] = package
        return source

    def _on_refs(self, request: Message) -> Message:
        return {"refs": self._git.refs(request["url"], self._approved(request))}

    def _on_clone(self, request: Message) -> Message:
        return {"mirror": self._git.mirror(request["url"], self._approved(request))}

    def _on_archive(self, request: Message) -> None:
        self._approved(request)

    def _on_pack(self, request: Message) -> None:
        folder = os.path.realpath(request["path"])
        if folder in self._context.invocation.folders:
            with self._scripts.alone():
                self._context.staging.add_sources(folder)

    # Scripts

    def _on_script(self, request: Message) -> Message:
        context, packages = self._context, self._context.packages
        folder = os.path.normpath(request["cwd"])
        if "/node_modules/" not in folder and os.path.realpath(folder) in context.invocation.folders:
            folder = os.path.realpath(folder)  # A declared folder, named through a link of the user's.
        package = packages.local(folder) or packages.by_path.get(folder)
        on_host = context.on_host(folder)
        tops = (context.layout.root, context.layout.global_lib, *context.invocation.folders)
        known = packages.checkout_of(folder) or any(top and is_within(folder, top) for top in tops)
        if package is None or not known or not is_plain_path(on_host) or not is_folder(on_host):
            raise ManagerError(
                f"npm asked to run a script in {folder}, which is not a package of this install.",
                "If that is a link or a `file:` folder, declare it in your package.json.",
            )
        script = Request(package, folder, str(request["event"]), request["command"], request["env"])
        return vars(self._scripts.run(script))


def _connections(listener: socket.socket) -> Iterator[socket.socket]:
    while True:
        try:
            yield listener.accept()[0]
        except OSError:
            return  # We shut it down. If not, npm's next question fails, and npm with it.
