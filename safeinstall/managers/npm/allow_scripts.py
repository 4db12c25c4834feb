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


class AllowScripts:
    """The project's decisions: the manifest's, or if it has none those of .npmrc, as npm has it."""

    place = "allowScripts in package.json"

    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._decided = _read_decisions(invocation)

    @property
    def caveat(self) -> str | None:
        if self._invocation.knows_allow_scripts:
            return None
        return f"npm {self._invocation.version} ignores allowScripts. Use `safeinstall allow NAME --skip`."

    def decision_on(self, package: Package) -> bool | None:
        answers = [answer for key, answer in self._decided.items() if _names(key, package)]
        return all(answers) if answers else None

    def add(self, advice: Mapping[Package, bool | None]) -> int:
        not_denied = {package.key for package, answer in advice.items() if answer is not False}
        decisions = {}
        for package, answer in advice.items():
            if answer is None:
                continue
            # An approval is for the version that was looked at. A denial costs nothing to keep for all versions,
            # unless it would then beat the approval of another.
            names_version = package.source == "registry" if answer else package.key in not_denied
            decisions[str(package) if names_version else package.key] = answer
        # npm reads .npmrc's list only while the manifest has none, so that list has to move along.
        _write_decisions(self._invocation.root, self._decided | decisions)
        return len(decisions)


def _read_decisions(invocation: Invocation) -> dict[str, bool]:
    field = table(read_json(f"{invocation.root}/package.json"), "allowScripts")
    if field:
        return {key: value for key, value in field.items() if isinstance(value, bool)}
    setting = invocation.settings["allow-scripts"] or []
    names = ",".join(setting) if isinstance(setting, list) else str(setting)
    return {name.strip(): True for name in names.split(",") if name.strip()}


def _names(key: str, package: Package) -> bool:
    """Whether a key, such as `name` or `name@1.0.0 || 1.1.0`, is about this package."""
    if package.source != "registry":
        return key.partition("#")[0] == package.origin
    if key == package.name:
        return True
    if not key.startswith(f"{package.name}@"):
        return False
    versions = key.removeprefix(f"{package.name}@")
    return versions == "*" or package.version in [version.strip() for version in versions.split("||")]


def _write_decisions(project: str, decisions: Mapping[str, bool]) -> None:
    """Add to the field, keeping the manifest's order, indentation and line endings, as npm does."""
    path = Path(project, "package.json").resolve()
    data = path.read_bytes()
    try:
        text = data.decode("utf-8-sig")
        manifest = json.loads(text)
    except ValueError as error:
        raise ManagerError(f"{path} is not valid JSON: {error}.", "Correct it, then run this again.") from error
    manifest["allowScripts"] = {**table(manifest, "allowScripts"), **decisions}
    first_indent = re.match(r"\s*\{\r?\n([ \t]+)", text)
    written = json.dumps(manifest, indent=first_indent[1] if first_indent else "  ", ensure_ascii=False) + "\n"
    if "\r\n" in text:
        written = written.replace("\n", "\r\n")
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    write_atomically(path, mark + written.encode(errors="backslashreplace"), mode=path.stat().st_mode & 0o777)
