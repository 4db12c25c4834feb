"""A policy's YAML as plain data, with the line of each part. Importing this imports PyYAML."""

import contextlib
import gc
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from safeinstall.errors import PolicyError
from safeinstall.policy.text import error_at, line_of, not_text
from safeinstall.policy.values import KeyPath

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_MAX_DEPTH = 12
# Aliases let a small file stand for an enormous one.
_MAX_VALUES = 500_000
_MAX_CHARACTERS = 16_000_000
_STANDARD_TAG = "tag:yaml.org,2002:"
_KEYS_OF_PATHS = frozenset({"read", "write", "ignore"})


@dataclass(frozen=True, slots=True)
class YamlDocument:
    """The content of a YAML file, and the line on which each of its keys and items starts."""

    data: object
    lines: dict[KeyPath, int]

    def line_at(self, where: KeyPath) -> int | None:
        """Return the line of the value at `where`, or else that of the nearest value around it."""
        while where and where not in self.lines:
            where = where[:-1]
        return self.lines.get(where)


@contextlib.contextmanager
def without_collecting() -> Iterator[None]:
    """Pause the garbage collector. Parsing makes many objects and no garbage, and looking for any triples its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@without_collecting()
def parse_document(path: Path, text: str) -> YamlDocument:
    """Parse `text`, which came from `path`. Raises PolicyError if it is not YAML that a policy may use."""
    try:
        _check_depth(path, text)
        root = yaml.compose(text, LOADER)
    except yaml.YAMLError as error:
        raise _explain(path, text, error) from None
    if root is None:
        return YamlDocument(None, {})
    reader = _NodeReader(path)
    data = reader.read(root, ())
    return YamlDocument(data, reader.lines)


def _check_depth(path: Path, text: str) -> None:
    """Refuse deep nesting. The C composer recurses without a limit, so it would crash the interpreter."""
    depth = 0
    for event in yaml.parse(text, LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > _MAX_DEPTH and event.start_mark:
            raise error_at(path, event.start_mark.line + 1, "this is nested too deeply.", "Flatten it.")


def _explain(path: Path, text: str, error: yaml.YAMLError) -> PolicyError:
    """Return an error that names the likely cause of a failure to parse.

    PyYAML's own message quotes the line, which may hold the webhook's secret.
    """
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return _explain_unreadable_character(path, text)
    if text.lstrip().startswith("```"):
        return error_at(path, None, "this starts with a Markdown fence.", "Remove the lines of backticks.")

    for mark in (error.context_mark, error.problem_mark):
        if mark is None:
            continue
        explanation = _explain_mark(path, text, mark.line, mark.column)
        if explanation:
            return explanation

    no_break_space = re.search(r"(?m)^[^#\n]*\xa0", text)
    if no_break_space:
        cause = "this holds a no-break space, as text copied from a web page may."
        return error_at(path, line_of(text, no_break_space.start()), cause, "Replace it with an ordinary space.")

    problem = " ".join(part for part in (error.context, error.problem) if part)
    remedy = "Check the indentation, colons, quotes and brackets on this line and those before it."
    return error_at(path, error.problem_mark.line + 1, f"this is not valid YAML ({problem}).", remedy)


def _explain_unreadable_character(path: Path, text: str) -> PolicyError:
    """Return the error for a character that YAML allows nowhere."""
    if "\0" in text:
        return not_text(path)
    control = re.search(r"[\x01-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f]", text)
    line = line_of(text, control.start()) if control else None
    return error_at(path, line, "this holds a control character.", "Remove it.")


def _explain_mark(path: Path, text: str, row: int, column: int) -> PolicyError | None:
    """Return the error for a tab or missing quotes at a place that PyYAML marked. Both numbers count from 0."""
    lines = text.splitlines()
    if row >= len(lines):
        return None
    line = lines[row]
    if re.match(r" *\t", line):
        return error_at(path, row + 1, "this line starts with a tab.", "Indent with spaces.")
    unquoted = re.match(r"[@*][^\s,\]}]*", line[column:])
    if not unquoted:
        return None
    value = unquoted[0].removesuffix(":")
    cause = f"YAML gives a leading {value[0]} a meaning of its own."
    if "secret:" in line:
        return error_at(path, row + 1, cause, "Put it in quotes.")
    return error_at(path, row + 1, cause, f'Quote it: "{value}".')


class _NodeReader:
    """Turns PyYAML's nodes into plain data, and notes the line of each.

    Unlike `safe_load`, it refuses repeated keys, and leaves `no`, `1.10` and `2024-01-01` as text.
    """

    def __init__(self, path: Path) -> None:
        self.lines: dict[KeyPath, int] = {}
        self._path = path
        self._values_read = 0
        self._characters_read = 0

    def read(self, node: yaml.Node, where: KeyPath) -> object:
        """Return the data that `node` stands for."""
        self._values_read += 1
        self.lines.setdefault(where, node.start_mark.line + 1)
        if self._values_read > _MAX_VALUES or self._characters_read > _MAX_CHARACTERS or len(where) > _MAX_DEPTH:
            raise self._error(node, "it has too many values, or its aliases expand too far.", "Use fewer.")
        if not node.tag.startswith(_STANDARD_TAG) or node.tag.startswith(_STANDARD_TAG + "python"):
            raise self._error(node, "YAML reads a leading ! as a tag.", "Remove it, or quote the value.")
        if isinstance(node, yaml.MappingNode):
            return self._read_mapping(node, where)
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*where, index)) for index, item in enumerate(node.value)]
        return self._read_scalar(node, where)

    def _read_scalar(self, node: yaml.Node, where: KeyPath) -> object:
        text: str = node.value
        self._characters_read += len(text)
        tag = node.tag.removeprefix(_STANDARD_TAG)
        if tag == "null":
            if text == "~" and _KEYS_OF_PATHS.intersection(where[-2:]):
                cause = "YAML reads a bare ~ as nothing."
                raise self._error(node, cause, 'Write "~" for your home folder, or [] for no paths.')
            return None
        if tag == "bool" and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if tag == "int" and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
            return int(text)
        return text

    def _read_mapping(self, node: yaml.MappingNode, where: KeyPath) -> dict[str, object]:
        inherited: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a single name.", "Give each name its own entry.")
            place = (*where, key.value)
            self._characters_read += len(key.value)
            if key.tag == _STANDARD_TAG + "merge":
                self._inherit(value, place, inherited)
            elif key.value in own:
                cause = f"{key.value!r} was already given on line {self.lines[place]}."
                raise self._error(key, cause, "Merge the two.")
            else:
                self.lines[place] = key.start_mark.line + 1
                own[key.value] = self.read(value, place)
        return inherited | own

    def _inherit(self, node: yaml.Node, where: KeyPath, inherited: dict[str, object]) -> None:
        """Add the keys that `<<` brings in to `inherited`. Of several mappings, the earlier one wins."""
        value = self.read(node, where)
        mappings = value if isinstance(value, list) else [value]
        for mapping in mappings:
            if not isinstance(mapping, dict):
                raise self._error(node, "<< takes a mapping.", "Give it the alias of one.")
            for key, item in mapping.items():
                inherited.setdefault(key, item)

    def _error(self, node: yaml.Node, cause: str, remedy: str) -> PolicyError:
        return error_at(self._path, node.start_mark.line + 1, cause, remedy)
