"""A policy's YAML as plain data, with the line of each part. Importing this imports PyYAML."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from safeinstall.errors import PolicyError
from safeinstall.policy.text import error_at, line_of
from safeinstall.policy.values import Where

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_DEEPEST = 12
_MOST_VALUES = 500_000  # Aliases let a small file stand for an enormous one.
_TAG = "tag:yaml.org,2002:"


@dataclass(frozen=True, slots=True)
class Document:
    data: object
    lines: dict[Where, int]


def parse_document(path: Path, text: str) -> Document:
    try:
        _check_depth(path, text)
        root = yaml.compose(text, LOADER)
    except yaml.YAMLError as error:
        raise _explain(path, text, error) from None
    reader = _Reader(path)
    return Document(reader.value(root, ()) if root else None, reader.lines)


def _check_depth(path: Path, text: str) -> None:
    # The C composer recurses without a limit, so deep nesting would crash the interpreter.
    depth = 0
    for event in yaml.parse(text, LOADER):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST and event.start_mark:
            raise error_at(path, event.start_mark.line + 1, "this is nested too deeply.", "Flatten it.")


def _explain(path: Path, text: str, error: yaml.YAMLError) -> PolicyError:
    """PyYAML's own message quotes the line, which may hold the webhook's secret."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        odd = re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f]", text)
        line = line_of(text, odd.start()) if odd else None
        return error_at(path, line, "this holds a control character.", "Remove it.")
    lines = text.splitlines()
    for mark in filter(None, (error.context_mark, error.problem_mark)):
        source = lines[mark.line] if mark.line < len(lines) else ""
        if re.match(r" *\t", source):
            return error_at(path, mark.line + 1, "this line starts with a tab.", "Indent with spaces.")
        if word := re.match(r"[@*][^\s,\]}]*", source[mark.column :]):
            value = word[0].removesuffix(":")
            cause = f"YAML gives a leading {value[0]} a meaning of its own."
            remedy = "Put it in quotes." if "secret:" in source else f'Quote it: "{value}".'
            return error_at(path, mark.line + 1, cause, remedy)
    if odd := re.search(r"(?m)^[^#\n]*\xa0", text):
        cause = "this holds a no-break space, as text copied from a web page may."
        return error_at(path, line_of(text, odd.start()), cause, "Replace it with an ordinary space.")
    problem = " ".join(filter(None, (error.context, error.problem)))
    remedy = "Check the indentation, colons, quotes and brackets on this line and those before it."
    return error_at(path, error.problem_mark.line + 1, f"this is not valid YAML ({problem}).", remedy)


class _Reader:
    """Unlike `safe_load`, it refuses repeated keys, and leaves `no`, `1.10` and `2024-01-01` as text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Where, int] = {}
        self.count = 0

    def value(self, node: yaml.Node, where: Where) -> object:
        self.count += 1
        self.lines.setdefault(where, node.start_mark.line + 1)
        if self.count > _MOST_VALUES or len(where) > _DEEPEST:
            raise self._error(node, "its aliases expand too far.", "Write the values out.")
        if not node.tag.startswith(_TAG) or node.tag.startswith(_TAG + "python"):
            raise self._error(node, "YAML reads a leading ! as a tag.", "Remove it, or quote the value.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, where)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*where, index)) for index, item in enumerate(node.value)]
        return self._scalar(node, where)

    def _scalar(self, node: yaml.Node, where: Where) -> object:
        text: str = node.value
        if node.tag == _TAG + "null":
            if text == "~" and {"read", "write", "ignore"} & set(where[-2:]):
                cause = "YAML reads a bare ~ as nothing."
                raise self._error(node, cause, 'Write "~" for your home folder, or [] for no paths.')
            return None
        if node.tag == _TAG + "bool" and text.lower() in ("true", "false"):
            return text.lower() == "true"
        if node.tag == _TAG + "int" and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
            return int(text)
        return text

    def _mapping(self, node: yaml.MappingNode, where: Where) -> dict[str, object]:
        inherited: dict[str, object] = {}
        own: dict[str, object] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a single name.", "Give each name its own entry.")
            place = (*where, key.value)
            if key.tag == _TAG + "merge":
                inherited = self._inherited(value, place) | inherited
            elif key.value in own:
                cause = f"{key.value!r} was already given on line {self.lines[place]}."
                raise self._error(key, cause, "Merge the two.")
            else:
                self.lines[place] = key.start_mark.line + 1
                own[key.value] = self.value(value, place)
        return inherited | own

    def _inherited(self, node: yaml.Node, where: Where) -> dict[str, object]:
        value = self.value(node, where)
        result: dict[str, object] = {}
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise self._error(node, "<< takes a mapping.", "Give it the alias of one.")
            result = source | result
        return result

    def _error(self, node: yaml.Node, cause: str, remedy: str) -> PolicyError:
        return error_at(self.path, node.start_mark.line + 1, cause, remedy)
