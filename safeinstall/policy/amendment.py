"""What one `safeinstall allow` adds to a policy."""

from dataclasses import dataclass

from safeinstall.policy.findings import Grant


@dataclass(frozen=True, slots=True)
class Amendment:
    """Additions for one package, or for the project. Its text may be a package's."""

    key: str  # What a policy calls the package.
    grants: tuple[Grant, ...] = ()
    offline: bool = False
    skip: bool = False
    ignore: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.skip or self.loosens)

    @property
    def loosens(self) -> bool:
        """Whether it lets something pass that would be held. A project that is not trusted may not add that."""
        return bool(self.grants or self.offline or self.ignore)
