"""Fuzzing the edit that `safeinstall allow` makes to a policy.

A policy is written in a random mix of YAML's styles, and half the time damaged. The oracle is PyYAML's other parser,
the one in Python: the edited file must mean what it did, plus the one grant. Its comments must all be there, and a
refusal must leave every byte. Only a damaged policy, or one with an anchor, may be refused.
"""

import json
import re
import tempfile
from pathlib import Path

import yaml

from safeinstall.errors import PolicyError
from safeinstall.policy.findings import Grant
from tests.fuzz.damage import damaged
from tests.policy.files import add_grants

NAMES = ["a", "@s/a", "no", "1", "a@^1.2", "null", "1e3"]
PATHS = ["x", "no", "1", "null", "a: b", "#x", "é🎉", "[a]", "'", '"', "*", "-", "a,b", "1e3", "~/x", "<<", "=", "? x"]
PIECES = [
    *(b"\n", b"\r", b" ", b"\t", b":", b": ", b"- ", b"? ", b",", b"[", b"]", b"{", b"}", b"#", b" #", b"'", b'"'),
    *(b"&x ", b"*x", b"<<: ", b"!!str ", b"!!set ", b"!!null ", b"|\n", b">+\n", b"---\n", b"\n...\n", b"~", b"null"),
    *("\N{BYTE ORDER MARK}".encode(), "\x85".encode(), "\N{LINE SEPARATOR}".encode(), b"%YAML 1.1\n", b"\\"),
]
VERSION = ("version", "1")
COMMENT = re.compile(r"# note \d+")


def check(random):
    writer = Writer(random)
    text = writer.document(some_policy(random))
    original = text.replace("\n", random.choice(["\n", "\n", "\r\n", "\r"])).encode()
    is_sound = random.random() < 0.5
    if not is_sound:
        original = damaged(random, original, PIECES)
    key, path = random.choice([*NAMES, "."]), random.choice(PATHS)

    with tempfile.TemporaryDirectory() as folder:
        policy = Path(folder, "safeinstall.yaml")
        policy.write_bytes(original)
        try:
            add_grants(policy, key, [Grant("read", path)])
        except PolicyError:
            assert policy.read_bytes() == original, original
            assert not is_sound or writer.has_anchor, (key, path, original)
            return
        edited = policy.read_bytes()
        assert add_grants(policy, key, [Grant("read", path)]) == [], (key, path, original, edited)
    compare(original, edited, ("project",) if key == "." else ("packages", key), path, is_sound)


def compare(original, edited, section, path, is_sound):
    both = (section, path, original, edited)
    assert sorted(COMMENT.findall(edited.decode())) == sorted(COMMENT.findall(original.decode())), both
    if "\N{BYTE ORDER MARK}" in original.decode("utf-8-sig"):
        return  # Of the two parsers, only the one in C passes over a mark that is not the first character.
    try:
        before = meaning(original)
    except yaml.YAMLError:
        assert not is_sound, both
        return  # They differ on other odd input too, such as a tab between words.
    wanted = before | {(*section, "read", path)}
    assert meaning(edited) | {VERSION} == wanted | {VERSION}, both  # An empty policy gains its version.


def meaning(data):
    """Return the way from the top to each value, so that a single item equals a list of one, and nothing is empty."""
    return set(ways(yaml.compose(data, yaml.SafeLoader), ()))


def ways(node, above):
    if isinstance(node, yaml.MappingNode):
        yaml.SafeLoader("").flatten_mapping(node)
        for key, value in {key.value: value for key, value in node.value}.items():
            yield from ways(value, (*above, key))
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from ways(item, above)
    elif node is not None and not node.tag.endswith(":null"):
        yield (*above, node.value.strip())


def some_policy(random):
    def some_of(choices):
        return {key: choices[key] for key in random.sample(list(choices), random.randint(0, len(choices)))}

    def grants():
        paths = random.sample(PATHS, random.randint(0, 3))
        lists = {"read": random.choice([paths, paths, "x", None]), "hosts": ["a.test"], "skip": True}
        return random.choice([some_of(lists), some_of(lists), None])

    packages = {name: grants() for name in random.sample(NAMES, random.randint(0, 3))}
    return some_of({"version": 1, "packages": packages, "project": grants(), "deny": {"exec": ["curl"]}})


class Writer:
    """Writes data as YAML, choosing a style anew for each value."""

    def __init__(self, random):
        self.has_anchor = False
        self._random = random
        self._comments = 0

    def document(self, data):
        start = self._random.choice(["", "", "---\n", "%YAML 1.1\n---\n", f"{self._comment()}\n"])
        end = self._random.choice(["\n", "\n", "", "\n...\n", f"\n\n{self._comment()}"])
        if data and self._random.random() < 0.85:
            return start + self._block_mapping(data, self._random.choice([0, 0, 0, 2])) + end
        return start + self._flow(data, 0) + end

    def _comment(self):
        self._comments += 1
        return f"# note {self._comments}"

    def _line_end(self, indent):
        """Return what may follow a value on its line, and on lines of their own."""
        choices = ["", "", "", "  ", f" {self._comment()}", "\n", f"\n{' ' * indent}{self._comment()}"]
        return self._random.choice(choices)

    def _scalar(self, value):
        if not isinstance(value, str):
            return self._random.choice(["", "null"]) if value is None else json.dumps(value)
        spellings = [json.dumps(value, ensure_ascii=False), "'" + value.replace("'", "''") + "'"]
        if re.fullmatch(r"[a-z.é🎉]+", value) and value != "null":
            spellings += [value, value]
        return self._random.choice(spellings)

    def _flow(self, value, indent):
        if isinstance(value, dict):
            items = [f"{self._scalar(key)}: {self._flow(item, indent)}" for key, item in value.items()]
            return "{" + self._flow_items(items, indent) + "}"
        if isinstance(value, list):
            return "[" + self._flow_items([self._scalar(item) for item in value], indent) + "]"
        return self._scalar(value)

    def _flow_items(self, items, indent):
        new_line = "\n" + " " * (indent + 2)
        text = ""
        for item in items:
            text += self._random.choice(["", " ", new_line, f" {self._comment()}{new_line}"]) + item + ","
        if self._random.random() < 0.7:
            text = text.removesuffix(",")
        return text + self._random.choice(["", "", " ", new_line, f" {self._comment()}{new_line}"])

    def _block_mapping(self, data, indent):
        margin = " " * indent
        lines = []
        for key, value in data.items():
            written = self._scalar(key)
            if self._random.random() < 0.03:
                written = f"? {written}\n{margin}"
            lines.append(f"{margin}{written}:{self._block_value(value, indent)}")
        return "\n".join(lines)

    def _block_value(self, value, indent):
        """Return all that follows a key's colon."""
        deeper = indent + self._random.choice([1, 2, 2, 4])
        chance = self._random.random()
        if isinstance(value, dict) and value and chance < 0.7:
            return f"{self._line_end(indent)}\n{self._block_mapping(value, deeper)}"
        if isinstance(value, list) and value and chance < 0.5:
            dash = " " * self._random.choice([indent, deeper]) + self._random.choice(["- ", "- ", "-   "])
            items = [dash + self._scalar(item) + self._line_end(deeper) for item in value]
            return "\n".join([self._line_end(indent), *items])
        if isinstance(value, str) and chance < 0.2:
            return f" >-{self._random.choice(['', f' {self._comment()}'])}\n{' ' * deeper}{value}"
        if isinstance(value, dict) and chance > 0.9:
            return self._shared(value, indent)
        gap = self._random.choice([" ", " ", " ", f"{self._line_end(indent)}\n{' ' * deeper}"])
        return gap + self._flow(value, deeper) + self._line_end(indent)

    def _shared(self, value, indent):
        """Return the first such mapping with an anchor, and each later one as its alias."""
        if self.has_anchor:
            return self._random.choice([" *x", " {<<: *x}"])
        self.has_anchor = True
        return f" &x {self._flow(value, indent)}"
