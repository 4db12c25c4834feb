"""`--policy-ref`: the project's policy and behaviour lock as a git ref has them, and how the working copy differs."""

import os
from collections.abc import Iterable
from pathlib import Path

from safeinstall.cli.commit_files import files_at
from safeinstall.core.repository import Repository, find_repository
from safeinstall.dirs import BEHAVIOUR_LOCK, PROJECT_POLICY
from safeinstall.errors import PolicyError
from safeinstall.files import is_within
from safeinstall.policy.changes import changes_between
from safeinstall.policy.climbing import check_climbing
from safeinstall.policy.layers import PolicyLayer
from safeinstall.policy.load import misnamed_error, read_project_layer
from safeinstall.policy.model import PolicyChange, PolicyRef
from safeinstall.policy.schema import parse_text
from safeinstall.policy.text import POLICY_MEGABYTES, decode, error_at
from safeinstall.policy.values import InvalidValue
from safeinstall.rules import lock


class ProjectAtRef:
    """One project's files at a ref. Raises PolicyError if the ref, or either file there, cannot be read.

    `chosen` is the file given to --policy. It is taken from the ref too, unless it lies outside the repository.
    """

    def __init__(self, project: str, ref: str, chosen: Path | None) -> None:
        self._project = Path(project)
        self._ref = ref
        self._chosen = chosen
        repository = _repository_of(project)
        self._files = files_at(repository, ref)
        folder = Path(os.path.relpath(os.path.realpath(project), repository.top))
        self._refuse_if_displaced(repository, folder)

        self._has_policy = False
        self.layer: PolicyLayer | None = None  # None if the policy is to be read from the disk.
        if chosen is None:
            self.layer = self._read_projects_policy(folder / PROJECT_POLICY)
        else:
            path = _path_in(repository, chosen)
            if path is not None:
                self.layer = self._read_chosen_policy(path)

        lock_path = str(folder / BEHAVIOUR_LOCK)
        self.lock_content = self._files.read(lock_path, lock.MOST_MEGABYTES)
        self._lock = lock.lock_in(self._files.label(lock_path), self.lock_content)

    def compared(self) -> PolicyRef:
        """Return the ref, with what the working copy changes. A broken file there is told of, and stops nothing."""
        changes: list[PolicyChange] = []
        problems = []
        for find_changes in (self._policy_changes, self._lock_changes):
            try:
                changes += find_changes()
            except PolicyError as error:
                problems.append(f"The working copy cannot be compared: {error}")
        has_lock = self._lock is not None
        return PolicyRef(self._ref, self._files.commit, self._has_policy, has_lock, tuple(changes), tuple(problems))

    def _refuse_if_displaced(self, repository: Repository, folder: Path) -> None:
        """A branch can make another folder the project, by a link or by workspaces, and so leave its policy behind."""
        project = os.path.realpath(self._project)
        for other in sorted(self._files.folders_with((PROJECT_POLICY, BEHAVIOUR_LOCK)) - {folder}):
            leads_to = os.path.realpath(Path(repository.top, other))
            is_where_we_started = is_within(os.getcwd(), leads_to) and is_within(leads_to, project)
            if leads_to == project or is_where_we_started:
                raise PolicyError(
                    f"{self._files.label(str(other))} has a policy or behaviour lock for this folder, "
                    f"but in the working copy the project is {project}.",
                    f"If the project has moved, run the command from there, and move those files at {self._ref} first.",
                )

    def _policy_changes(self) -> Iterable[PolicyChange]:
        if self.layer is None:
            return []
        return changes_between(self.layer, read_project_layer(self._project, self._chosen, notes=[]))

    def _lock_changes(self) -> Iterable[PolicyChange]:
        return lock.lock_changes(self._lock, lock.read_lock(self._project / BEHAVIOUR_LOCK))

    def _read_projects_policy(self, path: Path) -> PolicyLayer:
        layer = self._read_policy(str(path))
        if layer is None:
            misnamed = str(path.with_suffix(".yml"))
            if self._files.has(misnamed):
                raise misnamed_error(self._files.label(misnamed), path.name)
            return PolicyLayer()
        try:
            check_climbing(layer, str(self._project))
        except InvalidValue as error:
            raise error_at(self._files.label(str(path)), None, error.cause, error.remedy) from None
        return layer

    def _read_chosen_policy(self, path: str) -> PolicyLayer:
        layer = self._read_policy(path)
        if layer is None:
            cause = f"The policy {self._files.label(path)} does not exist."
            raise PolicyError(cause, "Commit it there, or keep it outside the repository.")
        return layer

    def _read_policy(self, path: str) -> PolicyLayer | None:
        content = self._files.read(path, POLICY_MEGABYTES)
        if content is None:
            return None
        self._has_policy = True
        label = self._files.label(path)
        return parse_text(label, decode(label, content), "project")


def is_taken_from_ref(project: str, chosen: Path | None) -> bool:
    """Whether --policy-ref stands for the policy that the project has, or that was `chosen` in its place."""
    if chosen is None:
        return True
    repository = find_repository(project)
    return repository is not None and _path_in(repository, chosen) is not None


def _repository_of(project: str) -> Repository:
    repository = find_repository(os.path.realpath(project))
    if repository is None:
        cause = f"--policy-ref needs a git repository, and {project} is in none."
        raise PolicyError(cause, "Run this in a clone, or leave out the option and SAFEINSTALL_POLICY_REF.")
    return repository


def _path_in(repository: Repository, file: Path) -> str | None:
    """Return the file's path from the top of the repository, or None if the way to it never enters that.

    Links are followed only up to there: the working copy's own must not decide which file is meant.
    """
    path = Path(os.path.abspath(file))
    for start in (*reversed(path.parents), path):
        real = os.path.realpath(start)
        if is_within(real, repository.top):
            return os.path.relpath(real / path.relative_to(start), repository.top)
    return None
