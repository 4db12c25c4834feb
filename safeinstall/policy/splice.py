"""Changing one value in YAML text while every other byte stays as it is."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from safeinstall.policy.document import LOADER

_LINE_END = re.compile(r"\r\n|\r|\n")
_REST_OF_LINE = re.compile(r"[^\r\n]*")


@dataclass(slots=True)
class _Span:
    """Where a value is written. PyYAML's nodes won't do: they place an alias at its anchor."""

    kind: type[yaml.Event]
    start: int
    end: int  # Just after its last character, before any comment.
    flow: bool = False
    text: str = ""
    children: list["_Span"] = field(default_factory=list)  # A mapping's keys and values alternate.


def splice(text: str, keys: Sequence[str], data: dict[str, Any]) -> str:
    """`text`, changed to mean `data`, from which it differs only at `keys`. A list there has only grown."""
    return _Editor(text).change(keys, data)


def _spans(text: str) -> _Span | None:
    stack = [_Span(yaml.StreamStartEvent, 0, 0)]
    for event in yaml.parse(text, LOADER):
        if isinstance(event, yaml.NodeEvent):
            assert event.start_mark and event.end_mark
            start, end = event.start_mark.index, event.end_mark.index
            span = _Span(type(event), start, start + len(text[start:end].rstrip()))
            stack[-1].children.append(span)
            if isinstance(event, yaml.ScalarEvent):
                span.text = event.value
            elif isinstance(event, yaml.CollectionStartEvent):
                span.flow = bool(event.flow_style)
                stack.append(span)
        elif isinstance(event, yaml.CollectionEndEvent):
            assert event.end_mark
            span = stack.pop()
            span.end = event.end_mark.index if span.flow else span.children[-1].end
    return next(iter(stack[0].children), None)


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(key)}: {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z./_][\w./-]*", value) and _reads_as_text(value):
        return value
    return json.dumps(value, ensure_ascii=False)


def _reads_as_text(word: str) -> bool:
    return word.strip(".") != "" and isinstance(yaml.load(word, LOADER), str)


class _Editor:
    def __init__(self, text: str) -> None:
        self.text = text
        self.root = _spans(text)
        self.newline = match[0] if (match := _LINE_END.search(text)) else "\n"
        self.step = self._indent_step()

    def change(self, keys: Sequence[str], data: dict[str, Any]) -> str:
        if self.root is None or self.root.kind is not yaml.MappingStartEvent:
            text = self._replace(self.root.start, self.root.end, "") if self.root else self.text
            gap = self.newline if text and text[-1] not in "\r\n" else ""
            return text + gap + "".join(line + self.newline for line in self._block(data, 0))
        return self._in_mapping(self.root, keys, data)

    def _in_mapping(self, mapping: _Span, keys: Sequence[str], data: dict[str, Any]) -> str:
        name, value = keys[0], data[keys[0]]
        pairs = zip(mapping.children[::2], mapping.children[1::2], strict=True)
        key, span = next((pair for pair in pairs if pair[0].text == name), (None, None))
        if key is None or span is None:
            if mapping.flow:
                return self._append_in_flow(mapping, [f"{_inline(name)}: {_inline(value)}"])
            indent = self._indent(mapping.children[0].start)
            return self._lines_after(mapping.end, indent, self._block({name: value}, indent))
        if isinstance(value, dict):
            if span.kind is yaml.MappingStartEvent and (mapping.flow or not self._is_blank(span)):
                return self._in_mapping(span, keys[1:], value)
            if not mapping.flow:
                indent = self._indent(key.start)
                text = self._lines_after(span.end, indent, self._block(value, indent + self.step))
                return text[: span.start].rstrip(" ") + text[span.end :]
        elif span.kind is yaml.SequenceStartEvent:
            items = [_inline(item) for item in value[len(span.children) :]]
            if span.flow:
                return self._append_in_flow(span, items)
            return self._append_in_block(span, items)
        space = "" if self.text[span.start - 1].isspace() else " "
        return self._replace(span.start, span.end, space + _inline(value))

    def _append_in_block(self, sequence: _Span, items: list[str]) -> str:
        dash = re.search(r"(?:^|[\r\n])( *- +)[^\r\n]*\Z", self.text[: sequence.children[-1].start])
        prefix = dash[1] if dash else " " * self._indent(sequence.start) + "- "
        return self._lines_after(sequence.end, prefix.index("-"), [prefix + item for item in items])

    def _append_in_flow(self, collection: _Span, items: list[str]) -> str:
        if not collection.children:
            return self._replace(collection.end - 1, collection.end - 1, ", ".join(items))
        first = collection.children[-2 if collection.kind is yaml.MappingStartEvent else -1].start
        end = collection.children[-1].end
        before = self.text[self._line_start(first) : first]
        after = re.fullmatch(r"\s*(,?)\s*(#.*)?", self.text[end : self._line_end(end)])
        if before.strip() or not after:
            space = " " if self.text[end - 1] == ":" else ""
            return self._replace(end, end, space + "".join(f", {item}" for item in items))
        # One item to a line: keep to that, and leave the last item's comment beside it.
        lines = [f"{before}{item}," for item in items[:-1]] + [before + items[-1] + after[1]]
        text = self._lines_after(end, len(before), lines)
        return text if after[1] else f"{text[:end]},{text[end:]}"

    def _block(self, data: dict[str, Any], indent: int) -> list[str]:
        lines = []
        for key, value in data.items():
            head = f"{' ' * indent}{_inline(key)}:"
            if isinstance(value, dict):
                lines += [head, *self._block(value, indent + self.step)]
            else:
                lines.append(f"{head} {_inline(value)}")
        return lines

    def _lines_after(self, position: int, indent: int, lines: list[str]) -> str:
        """Comments indented further than `indent` belong to what is above, so the lines go below them."""
        comments = re.compile(rf"[^\r\n]*(?:(?:{_LINE_END.pattern}) {{{indent + 1},}}#[^\r\n]*)*")
        end = self._end_of(comments, position)
        return self._replace(end, end, "".join(self.newline + line for line in lines))

    def _indent_step(self) -> int:
        children = self.root.children if self.root and not self.root.flow else []
        for key, value in zip(children[::2], children[1::2], strict=False):
            if value.kind is yaml.MappingStartEvent and not value.flow:
                return max(1, self._indent(value.children[0].start) - self._indent(key.start))
        return 2

    def _is_blank(self, span: _Span) -> bool:
        return re.fullmatch(r"\{ *\}", self.text[span.start : span.end]) is not None

    def _indent(self, position: int) -> int:
        line = self.text[self._line_start(position) : position]
        return len(line) - len(line.lstrip(" "))

    def _line_start(self, position: int) -> int:
        return max(self.text.rfind(end, 0, position) for end in "\r\n") + 1

    def _line_end(self, position: int) -> int:
        return self._end_of(_REST_OF_LINE, position)

    def _end_of(self, pattern: re.Pattern[str], position: int) -> int:
        match = pattern.match(self.text, position)
        return match.end() if match else position

    def _replace(self, start: int, end: int, new: str) -> str:
        return self.text[:start] + new + self.text[end:]
