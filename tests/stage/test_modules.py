"""A staged node_modules: its sketch, tools' caches in it, and the limits on any tree."""

import contextlib
import os
from pathlib import Path

import pytest

from safeinstall.core import tree
from safeinstall.core.sandbox import meters
from safeinstall.core.stage.workspace import locked, open_workspace
from safeinstall.errors import ManagerError, StorageError
from tests.stage.installs import erase, install, write
from tests.support.snapshot import snapshot

pytestmark = pytest.mark.parametrize("project", ["stage in the cache"], indirect=True)


@contextlib.contextmanager
def staged_modules(project, *, sketch=False, empty=False):
    """Yield the workspace, and the twin of node_modules."""
    root = str(project)
    with locked([root], print), open_workspace(root) as workspace:
        stage = workspace.stage
        stage.add_root(root)
        modules = stage.add_modules(f"{root}/node_modules")
        if sketch:
            stage.prefer_sketches(["package.json"])
        if modules:
            modules.fill(empty=empty, private=False)
        yield workspace, Path(stage.path(root), "node_modules")


def changed_names(workspace):
    return [os.path.basename(change.real) for change in workspace.stage.changes()]


# The sketch


@pytest.fixture
def modules(project):
    top = project / "node_modules"
    write(top / "a/package.json", '{"directories": {"bin": "tools"}}')
    for name in ("a/tools/one", "a/node_modules/n/index.js", "a/node_modules/n/package.json", "@s/b/lib/cli.js"):
        write(top / name, "{}")
    (top / ".bin").mkdir()
    (top / ".bin/b").symlink_to("../@s/b/lib/cli.js")
    write(top / ".package-lock.json", "{}")
    return top


def test_a_sketch_shares_no_file_and_is_completed_to_the_whole_tree(project, modules):
    with staged_modules(project, sketch=True) as (workspace, staged):
        assert [(staged / name).read_text() for name in (".bin/b", "a/tools/one")] == ["", ""]
        assert not (staged / "a/index.js").exists()
        assert {path.stat().st_nlink for path in modules.rglob("*") if path.is_file()} == {1}
        assert changed_names(workspace) == []
        workspace.stage.complete()
        assert snapshot(staged) == snapshot(modules)
        assert (modules / "a/index.js").stat().st_nlink == 2
        assert changed_names(workspace) == []


def test_a_sketch_is_never_delivered(project, modules):
    expected = {name: file for name, file in snapshot(modules).items() if not name.startswith("a/node_modules/n")}
    with staged_modules(project, sketch=True) as (workspace, staged):
        erase(staged / "a/node_modules/n")
        workspace.commit(workspace.stage.changes())
    assert snapshot(modules) == expected


def test_a_sketch_that_the_manager_has_moved_is_refused(project, modules):
    with staged_modules(project, sketch=True) as (workspace, staged):
        (staged / "a").rename(staged / ".a-retired")
        write(staged / "a/index.js", "new")
        with pytest.raises(ManagerError, match="before all of its files were staged"):
            workspace.stage.changes()


def test_a_tree_of_links_into_a_store_is_staged_whole(project, modules):
    write(modules / ".store/c/index.js", "old")
    (modules / "c").symlink_to(".store/c")
    with staged_modules(project, sketch=True) as (_, staged):
        assert snapshot(staged) == snapshot(modules)


@pytest.mark.parametrize("sketch", [False, True])
def test_what_is_rewritten_as_it_was_is_no_change(project, modules, sketch):
    def changes_after_a_no_op():
        with staged_modules(project, sketch=sketch) as (workspace, staged):
            (staged / "@s/for-another-platform").mkdir()
            (staged / "@s/for-another-platform").rmdir()
            write(staged / ".package-lock.json", "{}")
            return changed_names(workspace)

    assert changes_after_a_no_op() == []
    os.utime(modules / ".package-lock.json", (0, 0))  # The manager would never trust it again.
    assert changes_after_a_no_op() == [".package-lock.json"]


# Tools' caches


@pytest.mark.parametrize("name", [".cache/new", ".vite/deps/new", ".eslintcache", "a/new", ".package-lock.json"])
def test_only_a_tools_cache_may_change_while_the_install_replaces_it(project, name):
    modules = project / "node_modules"
    for old in (".cache/old", ".vite/old", ".eslintcache", ".package-lock.json"):
        write(modules / old, "old")
    for entry in modules.iterdir():
        os.utime(entry, (0, 0))
    with staged_modules(project, empty=True) as (workspace, staged):
        write(staged / ".cache/by a script", "new")
        write(staged / ".package-lock.json", "new")
        write(modules / name, "meanwhile")
        conflicts = [change.real for change in workspace.stage.changes() if change.conflict]
    assert bool(conflicts) == (name in ("a/new", ".package-lock.json"))


def test_a_tool_may_make_node_modules_during_the_first_install(project):
    def install_while_writing(name):
        erase(project / "node_modules")
        with staged_modules(project) as (workspace, staged):
            write(staged / "c/index.js", "new")
            write(project / "node_modules" / name, "meanwhile")
            workspace.commit(workspace.stage.changes())

    install_while_writing(".cache/entry")
    assert sorted(snapshot(project / "node_modules")) == [".cache", ".cache/entry", "c", "c/index.js"]
    with pytest.raises(StorageError, match="changed while the install ran"):
        install_while_writing("rival/index.js")


# Limits


@pytest.mark.parametrize("where", ["src", "node_modules/a"])
def test_a_tree_that_is_too_deep_is_refused_with_its_place(project, where):
    deep = project / where / "/".join("d" * (tree.MOST_LEVELS - 2))
    deep.mkdir(parents=True)
    install(project, lambda _: None)
    (deep / "d/d/d").mkdir(parents=True)
    with pytest.raises(tree.TreeTooLarge, match=f"^{project}/{where}/d/.*256 levels"):
        install(project, lambda _: None)
    with pytest.raises(tree.TreeTooLarge, match="256 levels"):
        meters.DiskMeter([project], {})


@pytest.mark.parametrize("where", ["src", "node_modules/a"])
def test_a_tree_with_too_many_files_is_refused(project, where, monkeypatch):
    for module in (tree, meters):
        monkeypatch.setattr(module, "MOST_ENTRIES", 20)
    install(project, lambda _: None)
    for number in range(20):
        write(project / where / str(number), "")
    with pytest.raises(tree.TreeTooLarge, match="too many files"):
        install(project, lambda _: None)
    with pytest.raises(tree.TreeTooLarge, match="too many files"):
        meters.DiskMeter([project], {})
