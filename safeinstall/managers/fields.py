"""Reading a message from the code that we run inside a package manager, with each field checked for its type."""

from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


class Fields:
    """A JSON object whose fields are taken out by type. A wrong or missing one is a ValueError."""

    def __init__(self, value: object) -> None:
        self._fields = checked(value, dict, "the message")

    def get(self, name: str, kind: type[_T]) -> _T:
        return checked(self._fields.get(name), kind, name)

    def optional(self, name: str, kind: type[_T]) -> _T | None:
        return self.get(name, kind) if self._fields.get(name) else None

    def claim(self, name: str) -> str:
        """Return, as text, something that the manager has copied from a package, which may have put anything there."""
        return str(self._fields.get(name, ""))

    def texts(self, name: str) -> list[str]:
        return [checked(item, str, name) for item in self.get(name, list)]

    def numbers(self, name: str) -> dict[str, float]:
        """Return an object whose values are all numbers."""
        numbers = {}
        for key, value in self.get(name, dict).items():
            if not isinstance(value, int | float):
                raise ValueError(f"{name} holds something that is not a number")
            numbers[key] = float(value)
        return numbers

    def one(self, name: str, parse: Callable[["Fields"], _T]) -> _T:
        return parse(Fields(self.get(name, dict)))

    def each(self, name: str, parse: Callable[["Fields"], _T]) -> list[_T]:
        return [parse(Fields(item)) for item in self.get(name, list)]


def checked(value: object, kind: type[_T], name: str) -> _T:
    if not isinstance(value, kind):
        raise ValueError(f"{name} is not of the type {kind.__name__}")
    return value
