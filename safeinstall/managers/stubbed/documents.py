"""Reading the YAML files of a project that may be a stranger's. Every scalar is text, as in a lockfile."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from safeinstall.errors import ManagerError

_LARGEST = 64 << 20
_DEEPEST = 32
_MOST_VALUES = 5_000_000  # An alias counts as all that it repeats.

Table = dict[str, Any]


def read_text(path: str, *, shown_as: str) -> str | None:
    """Return the text of a file, or None if there is none."""
    if not os.path.isfile(path):
        return None
    if os.path.getsize(path) > _LARGEST:
        raise unreadable(shown_as, f"it is larger than {_LARGEST >> 20} MB")
    try:
        return Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise unreadable(shown_as, "it is not UTF-8") from None


def read_table(path: str, *, shown_as: str) -> Table:
    """Return the keys and values in a YAML file. A missing or empty one has none."""
    tables = tables_in(read_text(path, shown_as=shown_as) or "", shown_as=shown_as)
    if len(tables) > 1:
        raise unreadable(shown_as, "it holds more than one document")
    return tables[0] if tables else {}


def tables_in(text: str, *, shown_as: str) -> list[Table]:
    """Return each document in a YAML text."""
    import yaml

    events = yaml.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    try:
        documents = _Builder(events).documents()
    except yaml.MarkedYAMLError as error:  # Its message would quote the file, which may hold a token.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise unreadable(shown_as, f"line {line} is not valid YAML") from None
    except yaml.YAMLError:
        raise unreadable(shown_as, "it holds a character that YAML does not allow") from None
    except ValueError as error:
        raise unreadable(shown_as, str(error)) from None
    if not all(isinstance(document, dict) or document == "" for document in documents):
        raise unreadable(shown_as, "it does not hold keys and values")
    return [document for document in documents if document != ""]


def unreadable(name: str, why: str) -> ManagerError:
    return ManagerError(f"{name} cannot be read: {why}.", "Correct it, and try again.")


def texts_in(value: object) -> Iterator[str]:
    """Yield the text in a value, at any depth, less the keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


class _Builder:
    """Builds values from the parser's events. The library's own builder has no limit on depth or on aliases."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}  # Each with how many values it holds.
        self._count = 0

    def documents(self) -> list[Any]:
        documents = []
        for event in self._events:
            if type(event).__name__ == "DocumentStartEvent":
                documents.append(self._value(next(self._events), depth=0))
        return documents

    def _value(self, event: Any, depth: int) -> Any:
        if depth > _DEEPEST or self._count > _MOST_VALUES:
            raise ValueError(f"it is nested more than {_DEEPEST} deep, or has more than {_MOST_VALUES:,} values")
        kind = type(event).__name__
        if kind == "AliasEvent":
            return self._repeat(event.anchor)
        before = self._count
        self._count += 1
        value: Any
        if kind == "ScalarEvent":
            value = event.value
        elif kind == "SequenceStartEvent":
            value = self._items(depth, until="SequenceEndEvent")
        else:
            value = _as_table(self._items(depth, until="MappingEndEvent"))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - before)
        return value

    def _repeat(self, anchor: str) -> Any:
        if anchor not in self._anchors:
            raise ValueError("an alias names no anchor")
        value, size = self._anchors[anchor]
        self._count += size
        return value

    def _items(self, depth: int, *, until: str) -> list[Any]:
        items = []
        for event in self._events:
            if type(event).__name__ == until:
                break
            items.append(self._value(event, depth + 1))
        return items


def _as_table(items: list[Any]) -> Table:
    """Return alternating keys and values as a table. `<<` brings in another's keys, which its own then override."""
    merged: Table = {}
    own: Table = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str) or key in own:
            raise ValueError("a key is repeated, or is not text")
        if key == "<<" and isinstance(value, dict):
            merged = value | merged
        elif key == "<<":
            raise ValueError("`<<` is followed by something other than one table")
        else:
            own[key] = value
    return merged | own
