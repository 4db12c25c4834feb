"""What a package manager makes of a command line. This is loaded before the manager is even asked, so is light."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, NoReturn, Protocol

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    from safeinstall.core.identity.manager_code import ManagerCode
    from safeinstall.core.sandbox.spec import Node


class HostCommand(Protocol):
    """A command line that installs nothing by itself, and so runs on the host."""

    @property
    def may_install(self) -> bool:
        """Whether it fetches a program if that is missing, in which case it hands the install back to us."""

    @property
    def root(self) -> str:
        """The project whose policy must approve `code`."""

    def code(self) -> Sequence[ManagerCode]:
        """Return the project's code that the manager would load for it."""

    def run(self, options: Sequence[str]) -> NoReturn:
        """Replace this process with it. `options` are our own, as flags, for the safeinstall that it may call."""


class Command(Protocol):
    """A command line that installs, as its package manager understands it."""

    @property
    def words(self) -> tuple[str, ...]:
        """The manager's name, then the arguments."""

    @property
    def word(self) -> str | None:
        """The command as it was typed, such as `i`."""

    @property
    def version(self) -> str: ...

    @property
    def node(self) -> Node: ...

    @property
    def cwd(self) -> str: ...

    @property
    def root(self) -> str:
        """The project that it was given in, whose policy applies."""

    @property
    def installs_project(self) -> bool:
        """False for a global install, and for a program that is fetched to be run once."""

    @property
    def is_silent(self) -> bool: ...

    @property
    def forces_colour(self) -> bool: ...

    @property
    def secrets(self) -> frozenset[str]:
        """Every token and password that the manager holds: in its settings, its arguments and the manifests."""

    @property
    def variables(self) -> Mapping[str, str]:
        """All that an `env` grant can name: the user's variables, and the manager's settings as it exports them."""

    @property
    def build_settings(self) -> Mapping[str, bool]:
        """The `variables` that are settings for builds and downloads, each with whether a variable filled it in."""

    @property
    def ignored_settings(self) -> Mapping[str, Sequence[str]]:
        """By the project's file, the settings that were dropped because the project is not trusted."""


class Classified(NamedTuple):
    """What a command line comes to: an install, or something on the host, or the one and then the other."""

    install: Command | None
    on_host: HostCommand | None
