"""Which real files a checkout's names and links must not lead the host to.

Whatever is staged, mounted, read or written because a checkout names it is resolved first, and then asked about here.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Literal

from safeinstall.core.access.secrets import ProjectSecrets, has_source_name
from safeinstall.core.delivery.guarded import autorun_patterns
from safeinstall.core.private_keys import key_content
from safeinstall.dirs import OUR_PREFIX, POLICY_AND_LOCK, our_folders
from safeinstall.errors import ManagerError
from safeinstall.files import is_within
from safeinstall.links import links_on_the_way
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Grants, Policy
from safeinstall.policy.places import Patterns, Places

Protection = Literal["ours", "git", "denied", "secret"]

_DESCRIPTIONS: dict[Protection, str] = {
    "ours": "is one of safeinstall's own files",
    "git": "is part of a git folder",
    "denied": "the policy denies",
    "secret": "holds secrets",
}
_PROCESSES = "/proc"  # It shows every variable that we were started with.


class ProtectedPaths:
    """Says of a real path whether it is protected, by its own name or by that of any folder above it.

    `chosen` are the places that the user picked, such as the project. Those and the folders above them protect
    nothing, so that a project can lie in a folder like ~/.claude.
    `local_grants` are those of each `file:` package, by its folder.
    `links` are the links beside manifests, each with the path that it leads to.
    `with_tokens` are the real paths of the user's settings, which are secrets whatever they are called.
    """

    def __init__(
        self,
        places: Places,
        policy: Policy,
        *,
        chosen: Collection[str],
        local_grants: Mapping[str, Grants],
        links: Mapping[str, str],
        with_tokens: Collection[str] = (),
    ) -> None:
        self._places = places
        self._policy = policy
        self._chosen = chosen
        self._our_folders = our_folders()
        self._denied = places.patterns(policy.deny.read)
        self._secrets = ProjectSecrets(places, policy, local_grants, links, key_content, with_tokens)
        self._answers: dict[str, Protection | None] = {"/": None}

    def protection_of(self, path: str) -> Protection | None:
        """Return why the real `path` is protected, or None. A grant opens a secret, and nothing else."""
        protection = self._by_any_name(path)
        if protection == "secret" and self._secrets.is_granted(path):
            return None
        return protection

    def is_plain_source(self, path: str, name: str) -> bool:
        """Whether a file in an unprotected folder is sure to be unprotected too. This is quick, and keeps nothing."""
        if not has_source_name(name) or path in self._named_exactly:
            return False
        return path not in self._denied and path not in self._credentials_near_project

    @cached_property
    def _named_exactly(self) -> set[str]:
        secrets = self._secrets
        ours = {*self._our_folders, self._places.git}
        return {*ours, *secrets.with_tokens, *secrets.links.values(), *self._denied_targets, *self._credential_targets}

    @cached_property
    def _credentials_near_project(self) -> Patterns:
        """Those of the credentials' patterns that could match in the project. There are seldom any."""
        project = self._places.project
        near = []
        for pattern in knowledge().credentials:
            start = self._places.expand(pattern).partition("*")[0]
            if start.startswith(project) or project.startswith(start):
                near.append(pattern)
        return self._places.patterns(near)

    @cached_property
    def without_grants(self) -> "ProtectedPaths":
        """The same answers, as if no grant opened a secret."""
        return ProtectedPaths(
            self._places,
            replace(self._policy, project=Grants()),
            chosen=self._chosen,
            local_grants={},
            links=self._secrets.links,
            with_tokens=self._secrets.with_tokens,
        )

    def is_denied(self, path: str) -> bool:
        """Whether `deny.read` covers the real `path`, even if it does so by covering the whole project."""
        return path in self._denied

    def check_source(self, written: str) -> None:
        """Raise if a package's folder, tarball or repository is protected, or is reached through what is."""
        if "\0" in written:
            raise ManagerError(f"A package's path holds a NUL character: {written}", "Correct that dependency.")
        real = os.path.realpath(written)
        for path in (real, *links_on_the_way(written)):
            protection = self.protection_of(path)
            if protection is None:
                continue
            short = self._places.short
            leading = "" if path == written else f", which leads to {short(path)}"
            remedy = "Remove that dependency, workspace or link, or move the package."
            if protection == "secret":
                remedy += f" If you mean it: safeinstall allow . --read {short(path)}"
            raise ManagerError(
                f"A package would be taken from {short(written)}{leading}, which {_DESCRIPTIONS[protection]}.", remedy
            )

    def check_link(self, link: str) -> str:
        """Return the real path behind a manifest, a policy or a file of settings, or raise if it is unfit for one."""
        target = os.path.realpath(link)
        problem = self._problem_with_target(target, os.path.basename(link))
        if problem:
            raise unfit_link(link, problem)
        return target

    def _problem_with_target(self, target: str, name: str) -> str | None:
        target_name = os.path.basename(target)
        # One file of settings may stand for another of its name, though that name is a secret's.
        judged = os.path.dirname(target) if target_name == name else target
        protection = self._by_any_name(judged)
        if self._is_root_of(self._denied, self._denied_targets, target):
            protection = "denied"
        if target_name != name and target_name in POLICY_AND_LOCK:
            protection = "ours"
        if protection:
            return _DESCRIPTIONS[protection]
        runs_by_itself = self._places.patterns((*autorun_patterns(), *knowledge().startup))
        if judged in runs_by_itself and not self._holds_chosen(runs_by_itself.root_of(judged)):
            return "other programs run or obey"
        if _kind_of(name) not in target_name.replace(".yml", ".yaml"):
            return "is another kind of file"
        return None

    def _by_any_name(self, path: str) -> Protection | None:
        unasked = []
        while path not in self._answers:
            unasked.append(path)
            path = os.path.dirname(path)
        protection = self._answers[path]
        for step in reversed(unasked):
            if protection in (None, "secret") and not self._holds_chosen(step):  # What no grant opens comes first.
                protection = self._by_own_name(step) or protection
            self._answers[step] = protection
        return protection

    def _by_own_name(self, path: str) -> Protection | None:
        name = os.path.basename(path)
        if path in self._our_folders or name.startswith(OUR_PREFIX):
            return "ours"
        if name == ".git" or path == self._places.git:
            return "git"
        if self._is_root_of(self._denied, self._denied_targets, path):
            return "denied"
        is_credential = path == _PROCESSES or self._is_root_of(self._credentials, self._credential_targets, path)
        if is_credential or self._secrets.is_blank(path):
            return "secret"
        return None

    def _holds_chosen(self, folder: str) -> bool:
        return any(is_within(place, folder) for place in self._chosen)

    @staticmethod
    def _is_root_of(patterns: Patterns, targets: Collection[str], path: str) -> bool:
        """Whether a pattern names this very path, directly or through a link."""
        return path in targets or patterns.root_of(path) == path

    @cached_property
    def _credentials(self) -> Patterns:
        return self._places.patterns(knowledge().credentials)

    @cached_property
    def _credential_targets(self) -> set[str]:
        """Where the home's credentials really are, as when ~/.ssh is a link into a folder of dot files."""
        in_home = [pattern for pattern in knowledge().credentials if pattern.startswith("~")]
        return self._link_targets(in_home)

    @cached_property
    def _denied_targets(self) -> set[str]:
        return self._link_targets(self._policy.deny.read)

    def _link_targets(self, patterns: Collection[str]) -> set[str]:
        """Return the real path of each pattern that passes through a link. A `*` is not expanded."""
        targets = set()
        for path in map(self._places.expand, patterns):
            real = os.path.realpath(path)
            if path and real != path:
                targets.add(real)
        return targets


def unfit_link(link: str, problem: str) -> ManagerError:
    """Return the error for a link that is not followed. `problem` completes "its target, which ..."."""
    return ManagerError(
        f"{link} leads through a link to {os.path.realpath(link)}, which {problem}.", "Replace the link with a file."
    )


def _kind_of(name: str) -> str:
    """Return the ending that tells what a file is, such as `json`."""
    return name.replace(".yml", ".yaml").rpartition(".")[2]
