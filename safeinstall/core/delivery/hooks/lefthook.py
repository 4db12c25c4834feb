"""The files of lefthook. Its hooks change with most releases, so their template is taken from the installed program."""

import glob
import mmap
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from safeinstall.core.delivery.guarded import delivery_lists
from safeinstall.core.delivery.hooks.text import text_of
from safeinstall.core.delivery.routes import Arrival
from safeinstall.core.repository import Repository
from safeinstall.core.script import HookInstaller
from safeinstall.core.tree import is_plain_file

CHECKSUM = "/info/lefthook.checksum"
_CHECKSUM_TEXT = re.compile(r"[0-9a-f]{32} \d+( [\w,-]*)?\n?")
_SETTINGS = ("lefthook.*", ".lefthook.*", "lefthook-local.*", ".lefthook-local.*", ".config/lefthook*.*")
_SETTING = re.compile(r"""^[\s-]*"?(rc|lefthook|root)"?\s*[:=][ \t]*(.+?),?[ \t]*$""", re.MULTILINE)
_LONGEST_TEMPLATE = 1 << 16
_ACTION = re.compile(r"(?:\s*\{\{-\s|\{\{)(.*?)(?:\s-\}\}\s*|\}\})", re.DOTALL)  # A dash trims the space beside it.
_NEVER = "(?!)"


def settings_files(repository: Repository) -> list[str]:
    """Return the user's files of settings, which lefthook looks for at the top of the repository."""
    files = []
    for pattern in _SETTINGS:
        files += glob.glob(f"{glob.escape(repository.top)}/{pattern}")
    return sorted(filter(is_plain_file, files))


def further_paths(repository: Repository) -> Iterator[str]:
    """Yield what it writes besides hooks."""
    yield repository.common + CHECKSUM
    if not settings_files(repository):
        yield f"{repository.top}/lefthook.yml"  # It starts one that has only comments.


def templates_of(installer: HookInstaller, on_host: Callable[[str], str]) -> dict[str, str]:
    """Return the template for hooks in each of its programs, by the program. No script may have changed those."""
    templates = {}
    for folder in installer.code:
        program = f"{folder}/bin/lefthook"
        template = _template_in(on_host(program))
        if template:
            templates[program] = template
    return templates


def makes(arrival: Arrival, templates: Mapping[str, str], repository: Repository) -> bool:
    """Whether lefthook makes this change."""
    text = text_of(arrival.staged)
    if text is None:
        return False
    if arrival.real.endswith(CHECKSUM):
        return _CHECKSUM_TEXT.fullmatch(text) is not None
    if arrival.real == f"{repository.top}/lefthook.yml":
        return all(line.startswith("#") for line in text.splitlines() if line)
    hook = arrival.real.removesuffix(".old")
    if not delivery_lists().git_hooks.has_file(hook):
        return False
    if hook != arrival.real:  # It sets aside the hook that it finds.
        return not os.path.lexists(arrival.real) and text == text_of(hook)

    values = {**_values_in_settings(repository), ".HookName": [os.path.basename(hook)]}
    for program, template in templates.items():
        if fits_template(text, template, {**values, ".LefthookPathCurrent": [program]}):
            return True
    return False


def _values_in_settings(repository: Repository) -> dict[str, list[str]]:
    """Return what the user's settings may put in each of the template's gaps."""
    by_key: dict[str, list[str]] = {"rc": [], "lefthook": [], "root": []}
    for file in settings_files(repository):
        for key, rest_of_line in _SETTING.findall(text_of(file) or ""):
            value = rest_of_line.partition(" #")[0].strip()
            by_key[key] += [value, value.strip("\"'")]
    return {
        ".Rc": by_key["rc"],
        ".LefthookPath": by_key["lefthook"],
        ".": [root.strip("/") for root in by_key["root"]],
        ".Extension": [""],
        "$extension": [""],
    }


def _template_in(program: str) -> str | None:
    """Return the text in the program from a shebang to the end of the line that names the hook."""
    if not is_plain_file(program) or not os.path.getsize(program):
        return None
    with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        last_gap = content.find(b"{{.HookName}}")
        if last_gap < 0:
            return None
        start = content.rfind(b"#!/bin/sh\n", max(0, last_gap - _LONGEST_TEMPLATE), last_gap)
        end = content.find(b"\n", last_gap, last_gap + _LONGEST_TEMPLATE)
        if start < 0 or end < 0:
            return None
        return os.fsdecode(content[start : end + 1])


def fits_template(text: str, template: str, values: Mapping[str, Sequence[str]]) -> bool:
    """Whether a Go template can give `text`, with each gap filled by one of its values."""
    expression = []
    closings = []
    for index, part in enumerate(_ACTION.split(template)):
        if index % 2 == 0:
            expression.append(re.escape(part))
            continue
        action = part.strip()
        if action.startswith(("if ", "range ")):
            expression.append("(?:")
            closings.append(")?" if action.startswith("if ") else ")*")
        elif action == "end" and closings:
            expression.append(closings.pop())
        elif action == "else" and closings:
            expression.append("|")
        elif not action.startswith("/*") and ":=" not in action:
            expression.append(_expression_for_gap(action, values))
    return not closings and re.fullmatch("".join(expression), text) is not None


def _expression_for_gap(action: str, values: Mapping[str, Sequence[str]]) -> str:
    """Return the regular expression for `{{ .Name }}`, or for `{{ function .Name }}`, which may quote the value."""
    function, _, name = action.rpartition(" ")
    choices = set(values.get(name, ()))
    if function:
        choices |= {f"'{value}'" for value in choices}
    if not choices:
        return _NEVER
    return f"(?:{'|'.join(map(re.escape, sorted(choices)))})"
