"""The code keeps to its rooms and seams, and the docs describe the same project."""

import ast
import graphlib
import re
from collections import Counter

import pytest

from tests.support.tools import CHECKOUT

PACKAGE = CHECKOUT / "safeinstall"
PAGE = (CHECKOUT / "docs/architecture.md").read_text()
SOURCES = {str(path.relative_to(CHECKOUT)): path.read_text() for path in sorted(PACKAGE.rglob("*.py"))}
ROOMS = ["cli", "demo", "report", "install", "managers", "scripts", "rules", "releases", "core", "policy", "trace"]
ENTRY_POINTS = {"__main__", "shim"}  # Above every room. All other top-level modules are below them.
LANDLOCK = "safeinstall/core/sandbox/landlock/"  # Its supervisor is built on the tracer, and runs on our own Python.


def module_name(path):
    return path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def imported_names(path, source):
    """Yield every absolute name that `source` imports, inside functions and for type checking too."""
    package = path.split("/")[:-1]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            parent = [*base, node.module] if node.module else base
            yield from (".".join([*parent, alias.name]) for alias in node.names)


def importers_of(prefix, sources):
    """Return the files that import the module `prefix`, or anything in it."""
    found = set()
    for path, source in sources.items():
        if any(f"{name}.".startswith(f"{prefix}.") for name in imported_names(path, source)):
            found.add(path)
    return found


def outside(folder, paths):
    return sorted(path for path in paths if not path.startswith(folder))


# Rooms


def level(room):
    if room in ENTRY_POINTS:
        return 0
    return ROOMS.index(room) if room in ROOMS else len(ROOMS)


def upward_imports(sources):
    found = []
    for path, source in sources.items():
        own_level = level(path.removesuffix(".py").split("/")[1])
        for name in imported_names(path, source):
            if name.startswith("safeinstall.") and level(name.split(".")[1]) < own_level:
                found.append(f"{path} imports {name}")
    return found


def test_imports_point_down():
    assert upward_imports(SOURCES) == []


def test_an_upward_import_is_noticed_in_every_form():
    source = "import safeinstall.cli.app\nfrom safeinstall import rules, errors\ndef f():\n from ..report import x"
    assert len(upward_imports({"safeinstall/policy/model.py": source})) == 3


def import_cycle(sources):
    """Return the modules of one cycle, or None."""
    modules = {module_name(path) for path in sources}
    graph = {}
    for path, source in sources.items():
        names = imported_names(path, source)
        imported = {name if name in modules else name.rpartition(".")[0] for name in names}
        graph[module_name(path)] = imported & modules
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_there_is_no_import_cycle():
    assert import_cycle(SOURCES) is None


@pytest.mark.parametrize(
    "back",
    [
        "from safeinstall.cli.a import thing",
        "from safeinstall.cli import a",
        "def later():\n from .a import thing",
        "if TYPE_CHECKING:\n import safeinstall.cli.a",
    ],
)
def test_a_cycle_is_noticed_in_every_form(back):
    sources = {"safeinstall/cli/a.py": "from safeinstall.cli.b import thing", "safeinstall/cli/b.py": back}
    assert set(import_cycle(sources)) == {"safeinstall.cli.a", "safeinstall.cli.b"}


def test_one_name_names_one_class():
    names = Counter()
    for source in SOURCES.values():
        names.update(node.name for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


# Seams

MANAGERS_WORDS = re.compile(
    r"npm|npx|yarn|arborist|pacote|cacache|package-lock|shrinkwrap|allowScripts|ignore-scripts", re.IGNORECASE
)
MANAGERS_ROOMS = ("npm/", "pnpm/", "yarn/", "stubbed/", "known.py", "tools.py")
# Those, and the demo, which plays a user of npm and its registry.
MAY_KNOW_A_MANAGER = (*(f"safeinstall/managers/{name}" for name in MANAGERS_ROOMS), "safeinstall/demo/")
# Names in released formats, and OSV's name for the registry.
FIXED_NAMES = {
    "safeinstall/core/manifest.py": {"npm:"},  # An alias in a package.json, under every package manager.
    "safeinstall/report/document.py": {"npm_version", "npm_exit"},
    "safeinstall/rules/catalogue.py": {"npm-account"},
    "safeinstall/rules/program_rules.py": {"npm-account"},
    "safeinstall/releases/osv.py": {"npm"},
}


def names_and_values(source):
    """Yield each identifier, and each string that is not a sentence for people to read."""
    for node in ast.walk(ast.parse(source)):
        for _, value in ast.iter_fields(node):
            if isinstance(value, bytes):
                yield value.decode("latin-1")
            elif isinstance(value, str) and len(value.split()) < 3:
                yield value


def knowledge_of_managers(sources):
    found = set()
    for path, source in sources.items():
        if not path.startswith(MAY_KNOW_A_MANAGER):
            words = set(filter(MANAGERS_WORDS.search, names_and_values(source)))
            found.update(f"{path}: {word}" for word in words - FIXED_NAMES.get(path, set()))
    return sorted(found)


def test_only_its_own_room_knows_a_package_manager():
    assert knowledge_of_managers(SOURCES) == []


@pytest.mark.parametrize(
    "source",
    [
        "from safeinstall.managers.npm.locate import JS_DIR",
        "from safeinstall.managers import npm",
        "def is_npx(program): ...",
        "found = path.endswith('/.npmrc')",
        "lockfile = f'{root}/package-lock.json'",
        "pattern = rb'npm_\\w+'",
        "if command == 'pnpm install': ...",
        "run(yarn_flags=[])",
    ],
)
def test_knowledge_of_a_manager_is_noticed_in_every_form(source):
    assert knowledge_of_managers({"safeinstall/install/run.py": source})
    assert not knowledge_of_managers({"safeinstall/managers/npm/run.py": source})


def test_only_the_sandbox_knows_which_tracers_there_are():
    choice = "safeinstall/core/sandbox/tracers.py"
    assert outside("safeinstall/trace/strace/", importers_of("safeinstall.trace.strace", SOURCES)) == [choice]
    knowing = outside("safeinstall/trace/builtin/", importers_of("safeinstall.trace.builtin", SOURCES))
    knowing = outside(LANDLOCK, knowing)
    assert knowing == ["safeinstall/core/sandbox/mounts.py", choice]


def test_code_that_runs_inside_needs_only_python_3_8_and_its_own_folder():
    inside = {path: source for path, source in SOURCES.items() if "/inside/" in path and not path.startswith(LANDLOCK)}
    assert inside
    for path, source in inside.items():
        ast.parse(source, feature_version=(3, 8))
        assert not re.search(r"(from|import) safeinstall|from \.\.|\.remove(prefix|suffix)\(", source), path


@pytest.mark.parametrize("name", ["spec.Spec", "spec.Mount", "run.run"])
def test_the_only_way_into_a_sandbox_is_with_a_plan(name):
    importers = importers_of(f"safeinstall.core.sandbox.{name}", SOURCES)
    assert importers
    assert outside("safeinstall/core/sandbox/", importers) == []


def test_only_the_sandbox_knows_that_a_plan_is_carried_out_with_mounts():
    knowing = {path.rpartition("/")[0] for path, source in SOURCES.items() if "MountedView" in source}
    assert knowing == {"safeinstall/core/sandbox"}


def test_there_is_one_lock_helper():
    assert [path for path, source in SOURCES.items() if "flock(" in source] == ["safeinstall/locks.py"]


def test_planning_cannot_touch_the_disk():
    """The modules that gather facts do, which shows that the search finds such calls."""
    touches_disk = re.compile(
        r"\bos\.(?!path\.(basename|dirname|join|normpath)\b)\w+|\bopen\(|core\.tree|import (glob|shutil|subprocess)"
        r"|\.(exists|is_file|is_dir|resolve|read_\w+|write_(text|bytes)|iterdir)\("
    )
    planning = {path: source for path, source in SOURCES.items() if path.startswith("safeinstall/core/access/")}
    found = [path.rpartition("/")[2] for path, source in planning.items() if touches_disk.search(source)]
    assert found == ["hidden_secrets.py", "survey.py", "toolchain.py"]


# The docs


def test_the_rooms_are_those_of_the_architecture_page():
    table = PAGE.partition("\n## Rooms")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(?!safeinstall)(\w+)/`", table, re.MULTILINE) == ROOMS
    assert {path.parent.name for path in PACKAGE.glob("*/*.py")} == set(ROOMS)


def trusted_rows():
    """Yield the files and the stated size of each row in the page's list of what is trusted."""
    section = PAGE.partition("\n## What is trusted")[2].partition("\n## ")[0]
    for names, size in re.findall(r"^\| \d+ \| ([^|]+) \| ([\d,]+) \|", section, re.MULTILINE):
        files = []
        for name in re.findall(r"`([^`]+)`", names):
            matched = list(PACKAGE.glob(f"{name}**/*" if name.endswith("/") else name))
            assert matched, f"{name} does not exist"
            files += [path for path in matched if path.suffix in (".py", ".js")]
        yield files, int(size.replace(",", ""))


def test_the_list_of_what_is_trusted_covers_the_core_and_the_seam_once():
    listed = Counter(path for files, _ in trusted_rows() for path in files)
    required = [*PACKAGE.glob("core/**/*.py"), *PACKAGE.glob("managers/**/*.js"), *PACKAGE.glob("managers/**/*.py")]
    assert [path for path in required if path not in listed and path.name != "__init__.py"] == []
    assert [path for path, count in listed.items() if count > 1] == []


def test_the_stated_sizes_are_right_to_a_tenth():
    rows = list(trusted_rows())
    assert rows
    for files, stated in rows:
        lines = sum(len(path.read_text().splitlines()) for path in files)
        assert stated == pytest.approx(lines, rel=0.1), files[0]


def test_every_test_that_the_docs_name_exists():
    pages = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md")]
    named = {pair for page in pages for pair in re.findall(r"(tests/[\w/]+\.py)::(\w+)", page.read_text())}
    assert named, "the threat model names a test for each promise"

    def exists(path, name):
        return (CHECKOUT / path).is_file() and f"def {name}(" in (CHECKOUT / path).read_text()

    assert sorted(pair for pair in named if not exists(*pair)) == []
