"""The code and the docs describe the same project."""

import ast
import re

from tests.support.tools import CHECKOUT

PACKAGE = CHECKOUT / "safeinstall"
ROOMS = [
    "cli",
    "demo",
    "report",
    "install",
    "managers",
    "scripts",
    "rules",
    "releases",
    "core",
    "policy",
    "trace",
]
ENTRY_POINTS = {"__main__", "shim"}  # Above every room. All other top-level modules are below them.


def level(name):
    if name in ENTRY_POINTS:
        return 0
    return ROOMS.index(name) if name in ROOMS else len(ROOMS)


def imported_modules(source, package):
    """Every absolute name that `source` imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else ()
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def upward_imports(path, source):
    parts = tuple(path.removesuffix(".py").split("/"))
    ours = [name for name in imported_modules(source, parts[:-1]) if name.startswith("safeinstall.")]
    return [f"{path} imports {name}" for name in ours if level(name.split(".")[1]) < level(parts[1])]


def test_imports_point_down():
    sources = {str(path.relative_to(CHECKOUT)): path.read_text() for path in PACKAGE.rglob("*.py")}
    assert [found for path, source in sources.items() for found in upward_imports(path, source)] == []


def test_an_upward_import_is_noticed_in_every_form():
    source = "import safeinstall.cli.app\nfrom safeinstall import rules, errors\ndef f():\n from ..report import x"
    assert len(upward_imports("safeinstall/policy/rules.py", source)) == 3


def test_the_rooms_are_those_of_the_architecture_page():
    documented = re.findall(
        r"^\| `(?!safeinstall)(\w+)/`", (CHECKOUT / "docs/architecture.md").read_text(), re.MULTILINE
    )
    assert documented == ROOMS
    assert {path.parent.name for path in PACKAGE.glob("*/*.py")} == set(ROOMS)


def test_every_test_that_the_docs_name_exists():
    pages = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]
    named = {pair for page in pages for pair in re.findall(r"(tests/[\w/]+\.py)::(\w+)", page.read_text())}
    assert named, "the threat model names a test for each promise"

    def exists(path, name):
        return (CHECKOUT / path).is_file() and f"def {name}(" in (CHECKOUT / path).read_text()

    assert sorted(pair for pair in named if not exists(*pair)) == []
