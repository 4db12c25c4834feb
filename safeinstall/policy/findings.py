"""What is judged, and what a judgement says."""

from dataclasses import dataclass, field
from typing import Literal

Action = Literal["warn", "hold", "block", "error"]
SourceKind = Literal["registry", "git", "url", "file", "bundled", "project"]

PROJECT_KEY = "."


@dataclass(frozen=True, slots=True)
class Package:
    """A package, known by where it came from."""

    name: str  # To show. Only a registry package's name is proof of anything.
    version: str
    source: SourceKind = "registry"
    # What a policy calls it, if not its name: the URL or `file:` spec it came from,
    # `bundler>name` for a bundled package, and PROJECT_KEY for the root and its workspaces.
    origin: str = ""
    location: str = ""  # Its key in the lockfile's `packages`, such as `node_modules/a`.
    # Why its files cannot be taken for that package's, if they cannot. It then gets no grant.
    doubt: str | None = field(default=None, compare=False)

    @property
    def key(self) -> str:
        """What a policy calls the package: its name if it is from a registry, or else its origin."""
        if self.source == "registry":
            return self.name
        return self.origin

    @property
    def subproject(self) -> str:
        """The workspace or nested project whose node_modules holds it. Empty for the project's own, or for none."""
        folder, is_installed, _ = f"/{self.location}".partition("/node_modules/")
        return folder.removeprefix("/") if is_installed else ""

    def __str__(self) -> str:
        if not self.version:
            return self.name
        return f"{self.name}@{self.version}"


# `host`, `read`, `write`, `exec` and `env` add to the package's lists. `trust` exempts it from the check
# named in the value.
GrantKind = Literal["host", "read", "write", "exec", "env", "trust", "fetch-host", "fetch-source", "manager-code"]
FETCH_KINDS = ("fetch-host", "fetch-source", "manager-code")  # These add to the top-level `fetch`, for no package.


@dataclass(frozen=True, slots=True)
class Grant:
    """One addition to the policy, which `safeinstall allow` can make."""

    kind: GrantKind
    value: str


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that a rule objects to. Any text in it may be a package's, so is made inert before it is shown."""

    rule: str
    action: Action
    message: str  # What happened, without the package's name: "looked up example.org".
    package: Package | None = None
    event: str = ""  # The lifecycle script, such as `postinstall`.
    command: str = ""
    chain: tuple[str, ...] = ()  # Command lines, from the script's shell down to the process that did it.
    subject: str = ""  # The path, host, program, decoy or advisory concerned.
    grant: Grant | None = None  # What would allow it.
    remedy: str = ""  # What to do next, where a grant is not the whole answer.


def grant_for(kind: GrantKind, value: str) -> Grant | None:
    """Return the grant that would allow `value`, or None if it would allow much more.

    The value is a package's choice, so must not turn into a wildcard or a grant of everything.
    """
    if "*" in value or value in ("", ".", "~", "/"):
        return None
    return Grant(kind, value)


NEEDS_VARIABLE = "If the script needs the real variable, grant it: `safeinstall allow . --env NAME`."
