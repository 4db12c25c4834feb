"""Changing one value in YAML text while every other byte stays as it is.

YAML has two styles for a list or mapping. Flow style uses brackets: `[a, b]`. Block style uses lines and indents.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from safeinstall.policy.document import LOADER, without_collecting

_LINE_END = re.compile(r"\r\n|\r|\n")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
# >- # why
_COMMENT_IN_VALUE = re.compile(r"(?:[&!|>]\S*[ \t]+)+(?P<comment>#[^\r\n]*)")
_USUAL_INDENT_STEP = 2


@dataclass(slots=True)
class _Span:
    """Where a value is written. PyYAML's nodes won't do: they place an alias at its anchor."""

    kind: type[yaml.Event]
    start: int
    end: int  # Just after its last character, before any comment.
    is_flow: bool = False
    scalar: str | None = None
    children: list["_Span"] = field(default_factory=list)  # A mapping's keys and values alternate.

    @property
    def is_mapping(self) -> bool:
        return self.kind is yaml.MappingStartEvent

    @property
    def is_list(self) -> bool:
        return self.kind is yaml.SequenceStartEvent


class _KeyedSpan(NamedTuple):
    """Where one key of a mapping is written, and where its value is."""

    key: _Span
    value: _Span


@without_collecting()
def splice(text: str, keys: Sequence[str], data: dict[str, Any]) -> str:
    """Return `text` changed to mean `data`, from which it differs only at `keys`. A list there has only grown."""
    return _YamlEditor(text).change(keys, data)


def _root_span(text: str) -> _Span | None:
    """Return the span of the whole document, with all others below it, or None if the text holds no document."""
    stream = _Span(yaml.StreamStartEvent, 0, 0)
    unclosed = [stream]
    for event in yaml.parse(text, LOADER):
        if isinstance(event, yaml.NodeEvent):
            span = _span_of(event, text)
            unclosed[-1].children.append(span)
            if isinstance(event, yaml.CollectionStartEvent):
                unclosed.append(span)
        elif isinstance(event, yaml.CollectionEndEvent):
            assert event.end_mark
            span = unclosed.pop()
            span.end = event.end_mark.index if span.is_flow else span.children[-1].end
    if not stream.children:
        return None
    return stream.children[0]


def _span_of(event: yaml.NodeEvent, text: str) -> _Span:
    """Return the span of a scalar or an alias, or of the opening of a list or mapping."""
    assert event.start_mark
    assert event.end_mark
    start = event.start_mark.index
    written = text[start : event.end_mark.index].rstrip()
    span = _Span(type(event), start, start + len(written))
    if isinstance(event, yaml.ScalarEvent):
        span.scalar = event.value
    elif isinstance(event, yaml.CollectionStartEvent):
        span.is_flow = bool(event.flow_style)
    return span


def _pairs_in(mapping: _Span) -> list[_KeyedSpan]:
    keys = mapping.children[::2]
    values = mapping.children[1::2]
    return [_KeyedSpan(key, value) for key, value in zip(keys, values, strict=True)]


def _find_pair(mapping: _Span, name: str) -> _KeyedSpan | None:
    for pair in _pairs_in(mapping):
        if pair.key.scalar == name:
            return pair
    return None


def _as_flow(value: object) -> str:
    """Return `value` as YAML on one line."""
    if isinstance(value, dict):
        pairs = [_as_flow_pair(key, item) for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_flow, value)) + "]"
    if isinstance(value, str) and _needs_no_quotes(value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _as_flow_pair(key: str, value: object) -> str:
    return f"{_as_flow(key)}: {_as_flow(value)}"


def _needs_no_quotes(word: str) -> bool:
    """Whether YAML reads the bare word as that text, and not as `no`, `null` or the `...` that ends a document."""
    if not re.fullmatch(r"[A-Za-z./_][\w./-]*", word):
        return False
    if not word.strip("."):
        return False
    return isinstance(yaml.load(word, LOADER), str)


class _YamlEditor:
    """Works out one change to a text, in that text's own style. Each editing method returns the whole new text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._root = _root_span(text)
        first_line_end = _LINE_END.search(text)
        self._newline = first_line_end[0] if first_line_end else "\n"
        self._indent_step = self._find_indent_step()

    def change(self, keys: Sequence[str], data: dict[str, Any]) -> str:
        if self._root is None:
            return self._append_document(self._text, data)
        if not self._root.is_mapping:  # An empty document, such as `null` or `[]`.
            without_root = self._replace(self._root.start, self._root.end, "")
            return self._append_document(without_root, data)
        return self._change_mapping(self._root, keys, data)

    def _append_document(self, text: str, data: dict[str, Any]) -> str:
        """Write all of `data` below `text`, which holds no value."""
        if text and not text.endswith(("\r", "\n")):
            text += self._newline
        for line in self._as_block(data, 0):
            text += line + self._newline
        return text

    def _change_mapping(self, mapping: _Span, keys: Sequence[str], data: dict[str, Any]) -> str:
        """Make `mapping` mean `data`, by following `keys` down for as long as the text has them."""
        name = keys[0]
        wanted = data[name]
        pair = _find_pair(mapping, name)
        if pair is None:
            return self._add_key(mapping, name, wanted)
        if not isinstance(wanted, dict):
            if pair.value.is_list:
                return self._extend_list(pair.value, wanted)
            return self._replace_with_flow(pair.value, wanted)
        if mapping.is_flow:
            if pair.value.is_mapping:
                return self._change_mapping(pair.value, keys[1:], wanted)
            return self._replace_with_flow(pair.value, wanted)
        if pair.value.is_mapping and not self._is_empty_braces(pair.value):
            return self._change_mapping(pair.value, keys[1:], wanted)
        return self._replace_with_block(pair, wanted)

    def _add_key(self, mapping: _Span, name: str, value: object) -> str:
        if mapping.is_flow:
            return self._append_in_flow(mapping, [_as_flow_pair(name, value)])
        indent = self._indent_at(mapping.children[0].start)
        return self._insert_lines(mapping.end, indent, self._as_block({name: value}, indent))

    def _replace_with_flow(self, span: _Span, value: object) -> str:
        written = _as_flow(value)
        if not self._text[span.start - 1].isspace():
            written = " " + written
        inside = _COMMENT_IN_VALUE.match(self._text, span.start, span.end)
        if inside:
            written += " " + inside["comment"]
        return self._replace(span.start, span.end, written)

    def _replace_with_block(self, pair: _KeyedSpan, mapping: dict[str, Any]) -> str:
        """Remove the pair's value, and write `mapping` on the lines below its key."""
        indent = self._indent_at(pair.key.start)
        lines = self._as_block(mapping, indent + self._indent_step)
        text = self._insert_lines(pair.value.end, indent, lines)
        return text[: pair.value.start].rstrip(" ") + text[pair.value.end :]

    def _extend_list(self, span: _Span, wanted: list[object]) -> str:
        """Append the items at the end of `wanted` that the written list lacks."""
        new_items = [_as_flow(item) for item in wanted[len(span.children) :]]
        if span.is_flow:
            return self._append_in_flow(span, new_items)
        return self._append_in_block(span, new_items)

    def _append_in_block(self, span: _Span, items: list[str]) -> str:
        """Add items to a list of dashes, spaced as its last item is."""
        before_last_item = self._text[: span.children[-1].start]
        last_dash = re.search(r"(?:^|[\r\n])( *- +)[^\r\n]*\Z", before_last_item)
        prefix = last_dash[1] if last_dash else " " * self._indent_at(span.start) + "- "
        lines = [prefix + item for item in items]
        return self._insert_lines(span.end, prefix.index("-"), lines)

    def _append_in_flow(self, collection: _Span, items: list[str]) -> str:
        """Add items before the closing bracket: on lines of their own if the last item has one."""
        if not collection.children:
            closing_bracket = collection.end - 1
            return self._insert(closing_bracket, ", ".join(items))

        last_item = collection.children[-1]
        if collection.is_mapping:
            last_item = _pairs_in(collection)[-1].key
        end = collection.children[-1].end
        before = self._line_up_to(last_item.start)
        after = self._text[end : self._end_of_match(_REST_OF_LINE, end)]
        comma_and_comment = re.fullmatch(r"\s*(?P<comma>,?)\s*(#.*)?", after)
        if before.strip() or not comma_and_comment:
            return self._append_on_same_line(end, items)

        # One item to a line: keep to that, and leave the last item's comment beside it.
        lines = [f"{before}{item}," for item in items]
        if comma_and_comment["comma"]:
            return self._insert_lines(end, len(before), lines)
        lines[-1] = lines[-1].removesuffix(",")
        text = self._insert_lines(end, len(before), lines)
        return f"{text[:end]},{text[end:]}"

    def _append_on_same_line(self, end: int, items: list[str]) -> str:
        addition = ", " + ", ".join(items)
        if self._text[end - 1] == ":":  # A key with no value needs a space after its colon.
            addition = " " + addition
        return self._insert(end, addition)

    def _as_block(self, data: dict[str, Any], indent: int) -> list[str]:
        """Return the lines that spell `data`, with mappings in block style and lists in flow style."""
        margin = " " * indent
        lines = []
        for key, value in data.items():
            if isinstance(value, dict):
                lines.append(f"{margin}{_as_flow(key)}:")
                lines += self._as_block(value, indent + self._indent_step)
            else:
                lines.append(margin + _as_flow_pair(key, value))
        return lines

    def _insert_lines(self, position: int, indent: int, lines: list[str]) -> str:
        """Insert `lines` below the line that holds `position`.

        Comments indented further than `indent` belong to what is above, so the lines go below them.
        """
        deeper_comment = rf"(?:{_LINE_END.pattern}) {{{indent + 1},}}#{_REST_OF_LINE.pattern}"
        line_and_comments = re.compile(f"{_REST_OF_LINE.pattern}(?:{deeper_comment})*")
        end = self._end_of_match(line_and_comments, position)
        return self._insert(end, self._newline + self._newline.join(lines))

    def _find_indent_step(self) -> int:
        """Return how far the text indents its first nested mapping."""
        root = self._root
        if root is None or root.is_flow or not root.is_mapping:
            return _USUAL_INDENT_STEP
        for key, value in _pairs_in(root):
            if value.is_mapping and not value.is_flow:
                step = self._indent_at(value.children[0].start) - self._indent_at(key.start)
                return max(1, step)
        return _USUAL_INDENT_STEP

    def _is_empty_braces(self, span: _Span) -> bool:
        return re.fullmatch(r"\{ *\}", self._text[span.start : span.end]) is not None

    def _indent_at(self, position: int) -> int:
        """Return how many spaces start the line that holds `position`."""
        line = self._line_up_to(position)
        return len(line) - len(line.lstrip(" "))

    def _line_up_to(self, position: int) -> str:
        """Return the part of its line that comes before `position`."""
        previous_line_end = max(self._text.rfind("\r", 0, position), self._text.rfind("\n", 0, position))
        return self._text[previous_line_end + 1 : position]

    def _end_of_match(self, pattern: re.Pattern[str], position: int) -> int:
        match = pattern.match(self._text, position)
        if match is None:
            return position
        return match.end()

    def _insert(self, position: int, new: str) -> str:
        return self._replace(position, position, new)

    def _replace(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new + self._text[end:]
