"""npm's `allowScripts` field in package.json."""

import codecs
import json
import re
from collections.abc import Mapping
from pathlib import Path

from safeinstall.core.manifest import read_json, table
from safeinstall.errors import ManagerError
from safeinstall.files import write_atomically
from safeinstall.managers.npm.invocation import Invocation
from safeinstall.policy.findings import Package


def decisions(invocation: Invocation) -> dict[str, bool]:
    """The manifest's, or if it has none those of .npmrc, as npm has it."""
    if field := table(read_json(f"{invocation.root}/package.json"), "allowScripts"):
        return {key: value for key, value in field.items() if isinstance(value, bool)}
    setting = invocation.settings["allow-scripts"] or []
    names = ",".join(setting) if isinstance(setting, list) else str(setting)
    return {name.strip(): True for name in names.split(",") if name.strip()}


def decision_on(package: Package, decided: Mapping[str, bool]) -> bool | None:
    answers = [answer for key, answer in decided.items() if _names(key, package)]
    return all(answers) if answers else None


def _names(key: str, package: Package) -> bool:
    if package.source != "registry":
        return key.partition("#")[0] == package.origin
    name, at, versions = key[1:].partition("@")
    return key[:1] + name == package.name and (
        not at or versions == "*" or package.version in map(str.strip, versions.split("||"))
    )


def key_for(package: Package, *, allowed: bool) -> str:
    """An approval is for the version that was looked at. A denial costs nothing to keep."""
    return str(package) if allowed and package.source == "registry" else package.key


def add_decisions(project: str, more: Mapping[str, bool]) -> None:
    """Keeps the manifest's order, indentation and line endings, as npm does."""
    path = Path(project, "package.json").resolve()
    data = path.read_bytes()
    try:
        text = data.decode("utf-8-sig")
        manifest = json.loads(text)
    except ValueError as error:
        raise ManagerError(f"{path} is not valid JSON: {error}.", "Correct it, then run this again.") from error
    manifest["allowScripts"] = {**table(manifest, "allowScripts"), **more}
    indent = found[1] if (found := re.match(r"\s*\{\r?\n([ \t]+)", text)) else "  "
    written = json.dumps(manifest, indent=indent, ensure_ascii=False) + "\n"
    written = written.replace("\n", "\r\n") if "\r\n" in text else written
    bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    write_atomically(path, bom + written.encode(errors="backslashreplace"), mode=path.stat().st_mode & 0o777)
