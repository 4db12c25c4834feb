"""Which real paths a script's `read` and `write` grants stand for."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from safeinstall.dirs import cache_dir, config_dir, data_dir, state_dir
from safeinstall.errors import PolicyError
from safeinstall.files import is_within
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Deny
from safeinstall.policy.places import Places


@dataclass(frozen=True)
class GrantedPaths:
    places: Places
    deny: Deny

    @cached_property
    def ours(self) -> list[str]:
        """No grant reaches safeinstall's own folders, which hold its key, its policy and its evidence."""
        return [os.path.realpath(folder()) for folder in (cache_dir, config_dir, data_dir, state_dir)]

    def is_unreadable(self, path: str) -> bool:
        return path in self.places.patterns(self.deny.read) or any(is_within(path, each) for each in self.ours)

    def is_unwritable(self, path: str) -> bool:
        return self.is_unreadable(path) or path in self.places.patterns(self.deny.write)

    def unreadable(self) -> list[str]:
        """All that exists and that no read grant may show."""
        return [*self.ours, *(path for pattern in self.deny.read for path in self._matching(pattern))]

    def to_read(self, patterns: Iterable[str]) -> dict[str, str]:
        """Each path as the script sees it, outermost first, with the real path that it leads to."""
        found = self._resolved(patterns)
        return {path: real for path, real in found if os.path.exists(real) and not self.is_unreadable(path)}

    def to_write(self, patterns: Iterable[str]) -> dict[str, str]:
        found = self._resolved(patterns)
        return {path: real for path, real in found if not (self.is_unwritable(path) or self.is_unwritable(real))}

    def _resolved(self, patterns: Iterable[str]) -> Iterator[tuple[str, str]]:
        for path in sorted({path for pattern in patterns for path in self._named(pattern)}):
            real = os.path.realpath(path)
            if real != path and (problem := self._misleads(path, real)):
                raise PolicyError(
                    f"{self.places.short(path)} is granted, but is reached through a link that {problem}.",
                    f"Remove the link or the grant. If you mean it, grant {self.places.short(real)} itself.",
                )
            yield path, real

    def _named(self, pattern: str) -> list[str]:
        git = self.places.git
        if is_within(pattern, ".git") and not git:
            return []  # Hook installers must find no repository where there is none.
        found = self._matching(pattern)
        if git in found:
            found = [*found, f"{git}/hooks", f"{git}/info"]
        return [path for path in found if path not in (git, f"{git}/config")]  # Those two are GitView's.

    def _matching(self, pattern: str) -> list[str]:
        places = self.places
        if "*" not in pattern:
            return list(filter(None, [places.expand(pattern)]))
        project, home, git = map(glob.escape, (places.project, places.home, places.git))
        wanted = replace(places, project=project, home=home, git=git).expand(glob.escape(pattern).replace("[*]", "*"))
        return [os.path.normpath(path) for path in glob.glob(wanted, recursive=True, include_hidden=True)]

    def _misleads(self, path: str, real: str) -> str:
        """A link may be the user's, as a cache on another disk is. It may also be a repository's or a script's."""
        places, known = self.places, knowledge()
        tops = list(filter(None, (places.project, places.git)))
        was_inside, is_inside = (any(is_within(each, top) for top in tops) for each in (path, real))
        if was_inside and not is_inside and places.project != places.home:
            return "leaves the project"
        if (is_inside and not was_inside) or any(is_within(top, real) for top in (*tops, places.home)):
            return "leads to the project or the home folder"
        guarded = [*known.settings_with_tokens, "safeinstall.*", ".git"]
        guarded += known.autorun if is_inside else [*known.credentials, *known.startup]
        sensitive = places.patterns(guarded)
        if self.is_unreadable(real) or (real in sensitive and path not in sensitive):
            return "leads to a secret, a denied path or something that runs by itself"
        return ""
