"""What `verify` passes over as a tool's cache, and what cannot hide as one."""

import os
import shutil
import subprocess

import pytest

from safeinstall.core.stage.record import Record, describe_with_set_id
from safeinstall.managers.npm.verify import Comparison

TOPS = ["node_modules", "packages/web/node_modules"]


@pytest.fixture
def project(tmp_path):
    for root in ("project", "pristine"):
        write(tmp_path / root / "node_modules/plain/index.js")
    return tmp_path / "project"


def write(path, text="1"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def differences(project, *made_by_scripts, then=lambda: None):
    changes = {path: describe_with_set_id(f"{project}/{path}") for path in made_by_scripts}
    record = Record(packages={"node_modules/plain": "1.0.0"}, changes=changes)
    write(project.with_name("pristine") / "node_modules/.package-lock.json", '{"packages": {"node_modules/plain": {}}}')
    shutil.copy(project.with_name("pristine") / "node_modules/.package-lock.json", project / "node_modules")
    then()
    found = Comparison(str(project), str(project.with_name("pristine")), TOPS, record).differences()
    return {f"{difference.how} {difference.kind} {difference.path}" for difference in found}


@pytest.mark.parametrize("top", TOPS)
@pytest.mark.parametrize(
    "path",
    [
        ".vite/deps/react.js",
        ".vite/deps/package.json",
        ".vite-temp/vite.config.ts.timestamp-1.mjs",
        ".cache/babel-loader/0a.json.gz",
        ".cache/nuxt/dist/index.js",
        ".tmp/tsconfig.app.tsbuildinfo",
        ".astro/data-store.json",
        ".parcel-cache/data.mdb",
    ],
)
def test_a_tools_files_count_as_its_cache(project, top, path):
    write(project / top / path, '{"type": "module"}')
    assert differences(project) == {f"added cache {top}/{path.partition('/')[0]}"}


@pytest.mark.parametrize(
    "path",
    [
        ".bin/tool",
        ".prisma/client/default.js",
        ".store/plain/index.js",
        ".cache.js",
        ".cache",
        ".cache/index.js",
        ".cache/INDEX.node",
        ".cache/deep/.bin/tool",
        ".cache/deep/package.json",
        ".vite-temp/package.json",
        ".vite-temp/node_modules/vite.js",
        "plain/.cache/a.js",
        "plain/node_modules/.cache/a.js",
        "@scope/.cache/a.js",
    ],
)
def test_what_can_be_loaded_or_is_no_known_cache_is_a_difference(project, path):
    write(project / "node_modules" / path, '{"type": "module", "name": "vite", "exports": "./a.js"}')
    [difference] = differences(project)
    assert difference.startswith(("added file", "added package", "added bin link"))


def test_node_does_load_a_package_from_within_a_cache(project):
    """The control for the test above: a tool's own file in its cache finds that copy before the real package."""
    importer = write(project / "node_modules/.vite-temp/config.js", "console.log(require('plain'))")
    write(project / "node_modules/.vite-temp/node_modules/plain.js", "module.exports = 'stand-in'")
    assert subprocess.run(["node", importer], capture_output=True, text=True, check=True).stdout == "stand-in\n"


def test_a_link_a_pipe_or_a_setuid_file_is_no_part_of_a_cache(project):
    write(project / "node_modules/.cache/setuid").chmod(0o4755)
    os.mkfifo(project / "node_modules/.cache/pipe")
    (project / "node_modules/.cache/link").symlink_to("../plain")
    (project / "node_modules/.vite").symlink_to("plain")
    names = (".cache/setuid", ".cache/pipe", ".cache/link", ".vite")
    assert differences(project) == {f"added file node_modules/{name}" for name in names}


@pytest.mark.parametrize(("link", "text"), [("made", ".cache/made"), (".bin/made", "../.cache/made/cli.js")])
def test_where_a_recorded_link_leads_is_no_cache(project, link, text):
    write(project / "node_modules/.cache/made/cli.js")
    (project / "node_modules/.bin").mkdir()
    (project / "node_modules" / link).symlink_to(text)
    write(project / "node_modules/.cache/made/later.js")
    write(project / "node_modules/.cache/other/later.js")
    assert differences(project, f"node_modules/{link}", "node_modules/.cache/made/cli.js") == {
        "added file node_modules/.cache/made/later.js",
        "added cache node_modules/.cache",
    }


def test_what_a_script_left_in_a_cache_is_still_compared(project):
    path = "node_modules/.cache/tool/engine"
    write(project / path)
    assert differences(project, path) == set()
    assert differences(project, path, then=lambda: write(project / path, "2")) == {f"changed file {path}"}
