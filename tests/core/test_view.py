"""Plans carried out as mounts, over real folders but with no sandbox."""

import os
from pathlib import Path

import pytest

from safeinstall.core.access.facts import ProjectFacts, ResolvedPath
from safeinstall.core.access.grants import DeniedPaths, add_read_grants, add_write_grants
from safeinstall.core.access.plan import AccessPlan, PlanDraft
from safeinstall.core.layout import Layout
from safeinstall.core.sandbox.view import MountedView
from safeinstall.policy.model import Deny


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    for name in ("notes", "data/public", "data/private/key"):
        path = tmp_path / "home" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("made up")
    os.mkfifo(tmp_path / "home/pipe")
    (tmp_path / f"stage{tmp_path}/home").mkdir(parents=True)
    return tmp_path / "home"


def plan_of(home, *, read=(), write=(), hidden=()):
    layout = Layout("/app", "/app", str(home))
    project = ProjectFacts(
        layout,
        stage_prefix=str(home.parent / "stage"),
        granted_reads=tuple(ResolvedPath(str(path), str(path)) for path in read),
        granted_writes=tuple(ResolvedPath(str(path), str(path)) for path in write),
    )
    denied = DeniedPaths(layout.places, Deny(), ())
    hidden = frozenset(map(str, hidden))
    draft = PlanDraft()
    draft.add_throwaway(str(home))
    add_write_grants(draft, project, denied, own_folder="/app", modules=())
    add_read_grants(draft, project, denied, hidden)
    return AccessPlan(str(home), draft.rules, hidden=hidden)


def view_of(home, **paths):
    return MountedView(plan_of(home, **paths), home.parent / "box")


def real_paths_shown(view, home):
    shown = [mount for mount in view.mounts if mount.source.is_relative_to(home)]
    assert not any(mount.writable for mount in shown)
    return {str(mount.source.relative_to(home)) for mount in shown}


def test_a_granted_folder_is_shown_whole(home):
    assert real_paths_shown(view_of(home, read=[home / "data"]), home) == {"data"}


def test_a_granted_folder_is_shown_without_what_is_hidden_in_it(home):
    view = view_of(home, read=[home / "data"], hidden=[home / "data/private"])
    assert real_paths_shown(view, home) == {"data/public"}


def test_a_grant_of_a_throwaway_folder_leaves_it_private_and_writable(home):
    view = view_of(home, read=[home])
    assert real_paths_shown(view, home) == {"data", "notes"}  # Not the folder itself, nor the pipe.
    assert [mount.target for mount in view.mounts if mount.writable] == [str(home)]


def test_only_what_was_written_under_a_grant_is_kept(home):
    view = view_of(home, write=[home / "made"])
    view.start_watching()
    for name in ("made", "stray"):
        Path(view.stand_in_on_host(f"{home}/{name}")).write_text(name)

    changes = view.close()

    assert list(changes.dropped) == [f"{home}/stray"]
    assert changes.kept == {f"{home}/made": f"{home.parent}/stage{home}/made"}
    assert Path(changes.kept[f"{home}/made"]).read_text() == "made"
    assert not (home / "made").exists()


@pytest.mark.parametrize("granted", ["data", "data/public", "data/private/key", "notes"])
def test_the_plan_says_of_each_file_what_the_mounts_show(home, granted):
    plan = plan_of(home, read=[home / granted], hidden=[home / "data/private"])
    shown = real_paths_shown(MountedView(plan, home.parent / "box"), home)
    assert shown
    for name in ("notes", "data/public", "data/private/key"):
        is_shown = any(Path(name).is_relative_to(path) for path in shown)
        assert (plan.access_to(str(home / name)) == "readable") == is_shown, name
