"""Reading a package manager's command line by a table of its options."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from safeinstall.errors import ManagerError


class OptionTable(NamedTuple):
    """One manager's options, each with its dashes."""

    tool: str
    valued: Collection[str]  # These take the next word, unless they have an `=`.
    switches: Collection[str]

    def next_word(self, args: Sequence[str], start: int = 0) -> int | None:
        """Return the place of the first word from `start` that is neither an option nor an option's value.

        Raises ManagerError if that depends on an option which is not in the table.
        """
        index = start
        while index < len(args):
            word = args[index]
            if not word.startswith("-"):
                return index
            is_followed_by_word = index + 1 < len(args) and not args[index + 1].startswith("-")
            if is_followed_by_word and not self._is_known(word):
                raise ManagerError(
                    f"safeinstall does not know whether {self.tool}'s option {word} takes a value, "
                    "and so which word is the command.",
                    f"Put it after the command, or write {word}=VALUE.",
                )
            index += 2 if word in self.valued else 1
        return None

    def _is_known(self, option: str) -> bool:
        if "=" in option or option == "--" or option.startswith("--no-"):
            return True
        return option in self.valued or option in self.switches

    def grouped(self, args: Sequence[str]) -> list[tuple[str, ...]]:
        """Return the arguments, with each option and its value as one group."""
        groups: list[tuple[str, ...]] = []
        index = 0
        while index < len(args):
            size = 2 if args[index] in self.valued else 1
            groups.append(tuple(args[index : index + size]))
            index += size
        return groups

    def value(self, args: Sequence[str], *names: str) -> str | None:
        """Return the last value that is given to one of these options, or None. A bare switch has "true"."""
        found = None
        for first, *rest in self.grouped(args):
            name, equals, value = first.partition("=")
            if name not in names:
                continue
            if equals:
                found = value
            else:
                found = rest[0] if rest else "true"
        return found

    def is_on(self, args: Sequence[str], *names: str) -> bool:
        return self.value(args, *names) not in (None, "false")

    def only(self, args: Sequence[str], names: Collection[str]) -> list[str]:
        """Return just these options, with their values."""
        return [word for group in self.grouped(args) if group[0].partition("=")[0] in names for word in group]

    def without(self, args: Sequence[str], names: Collection[str]) -> list[str]:
        """Return the arguments less these options and their values."""
        return [word for group in self.grouped(args) if group[0].partition("=")[0] not in names for word in group]

    def words(self, args: Sequence[str]) -> list[str]:
        """Return the arguments that are no option."""
        return [group[0] for group in self.grouped(args) if not group[0].startswith("-")]

    def refuse(self, args: Sequence[str], remedies: dict[str, str]) -> None:
        """Raise ManagerError if one of these options is given."""
        for option, remedy in remedies.items():
            if self.is_on(args, option):
                raise ManagerError(f"safeinstall cannot gate {self.tool} with {option}.", remedy)
