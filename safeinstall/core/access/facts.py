"""The facts from which a script's plan is made. Links are resolved, and the disk is not asked again."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from safeinstall.core.gateway.upstream import Upstream
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import Manifest
from safeinstall.core.repository import Repository, Settings
from safeinstall.core.user_tools import UserTool
from safeinstall.files import is_within

# How a link in the checkout misleads a grant: it lies above the project, or leads to what the grant does not name.
LinkProblem = Literal["above the project", "to a protected path"]


class ResolvedPath(NamedTuple):
    """A path as it is written, and where it leads."""

    path: str
    real: str


@dataclass(frozen=True)
class GitStatus:
    """What git needs, to tell a clean working tree from a dirty one though parts of it are blank or hidden."""

    index: bytes | None = None  # In place of the real one: those parts are marked in it, if they are unchanged.
    excludes: bytes = b""  # What the user has git ignore, besides what `.gitignore` files say.
    files_above: tuple[str, ...] = ()  # Each `.gitignore` and `.gitattributes` above the project.
    hides_untracked_files: bool = False


@dataclass(frozen=True)
class GitFacts:
    """The git folder of the project, or of one of its submodules."""

    repository: Repository
    settings: Settings
    pointers: tuple[str, ...] = ()  # The plain files that say which branch and worktree this is.
    index: str | None = None
    history: tuple[ResolvedPath, ...] = ()  # Objects and refs.
    status: GitStatus = field(default_factory=GitStatus)  # Only for the project's own scripts.


@dataclass(frozen=True)
class ProjectFacts:
    """The project, as it is when one script is about to start."""

    layout: Layout
    stage_prefix: str  # A real path's twin in the stage is at this, followed by the path.
    manifest: Manifest = field(default_factory=dict)  # Of the script's package.
    checkout: str | None = None  # The git checkout that the script runs in, which is outside the stage.
    module_folders: frozenset[str] = frozenset()  # Those around the script's package that exist.
    own_manifests: tuple[str, ...] = ()  # The project's package.json, and a nested install's, if they are plain files.
    brings_manager: bool = False  # A package has put a copy of the package manager on the script's PATH.
    manifests: Mapping[str, bytes] = field(default_factory=dict)  # Those that a dependency can read, by path.
    withheld: frozenset[str] = frozenset()  # Real paths whose content is not in the stage.
    git: GitFacts | None = None
    submodules: tuple[GitFacts, ...] = ()
    git_changes: Mapping[str, list[str]] = field(default_factory=dict)  # Settings that earlier scripts have changed.
    granted_reads: tuple[ResolvedPath, ...] = ()  # Outermost first.
    granted_writes: tuple[ResolvedPath, ...] = ()
    misleading_links: Mapping[str, LinkProblem] = field(default_factory=dict)  # By granted path.
    missing_reads: frozenset[str] = frozenset()  # The granted reads at which there is nothing.
    denied_reads: tuple[str, ...] = ()  # The paths that the policy's `deny.read` matches.
    hidden_secrets: frozenset[str] = frozenset()  # Protected files in a folder that is otherwise shown.
    our_folders: tuple[str, ...] = ()  # Where safeinstall keeps its key, its policy and its evidence.

    def on_host(self, path: str) -> str:
        """Return where the files are that the script is to see at `path`."""
        if self.checkout and is_within(path, self.checkout):
            return path
        return self.stage_prefix + path


@dataclass(frozen=True)
class MachineFacts:
    """The user's tools and settings."""

    node: str  # Its path inside the sandbox.
    system_path: str  # The backend's part of PATH.
    tools: Mapping[str, str] = field(default_factory=dict)  # What to show read-only: the host's path, by the sandbox's.
    # The programs that `exec` grants name, each by its name and with the file that this leads to.
    granted_programs: Mapping[str, str] = field(default_factory=dict)
    granted_tools: Mapping[str, UserTool] = field(default_factory=dict)  # What each of them needs, by the same name.
    certificates: bytes = b""  # The user's extra authorities, which a download through a company's proxy needs.
    upstream: Upstream = field(default_factory=Upstream)
    user_variables: Mapping[str, str] = field(default_factory=dict)
    tool_variables: Mapping[str, str] = field(default_factory=dict)  # They say where Node and its headers are.
    manager_preload: str = ""  # The file that hooks such a copy, as the sandbox has it.
    node_options: str | None = None
    jobs: int = 1  # How many files may be compiled at once.
