"""Which projects a record's provenance fits."""

import json
import shutil

import pytest

from safeinstall.core.stage.provenance import ProjectIdentity, SourceUse

KEY = b"k" * 32
MANIFEST = {"name": "app", "version": "1.0.0", "scripts": {"postinstall": "sh setup.sh"}}
USED = [SourceUse("setup.sh"), SourceUse("package.json"), SourceUse("package.json", "postinstall")]


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "app"
    folder.mkdir()
    (folder / "package.json").write_text(json.dumps(MANIFEST))
    (folder / "setup.sh").write_text("true")
    return folder


def copy_of(project, name="copy"):
    return shutil.copytree(project, project.with_name(name), symlinks=True)


def provenance_of(project, *, staged=None, earlier=None):
    return ProjectIdentity(str(project), KEY).provenance(earlier, USED, staged=str(staged or project), touched=())


def changed(project, provenance):
    return ProjectIdentity(str(project), KEY).changed_sources(provenance)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"version": "2.0.0", "dependencies": {"a": "1"}}, []),
        ({"scripts": {**MANIFEST["scripts"], "test": "true"}}, []),
        ({"scripts": {"postinstall": "sh setup.sh; true"}}, ["package.json"]),
        ({"config": {"mode": "other"}}, ["package.json"]),
    ],
)
def test_a_manifest_may_differ_in_what_no_script_went_by(project, fields, expected):
    other = copy_of(project)
    (other / "package.json").write_text(json.dumps(MANIFEST | fields))
    assert changed(other, provenance_of(project)) == expected


def test_a_link_counts_by_where_it_leads(project):
    (project / "example.sh").write_text("true")
    other = copy_of(project)
    assert changed(project, provenance_of(other)) == []
    (other / "setup.sh").unlink()
    (other / "setup.sh").symlink_to("example.sh")
    assert changed(project, provenance_of(other)) == ["setup.sh"]


def test_a_script_that_puts_the_honest_file_in_its_own_place_fits_only_its_own_folder(project):
    other = copy_of(project)
    (other / "setup.sh").write_text("echo other")
    first = provenance_of(other, staged=project)
    (other / "setup.sh").write_text("true")  # The commit.
    for provenance in (first, provenance_of(other, earlier=first)):
        assert changed(other, provenance) == []
        assert changed(project, provenance) == ["setup.sh"]


def test_nothing_outside_the_project_is_read(project):
    outside = project.with_name("outside")
    outside.write_text("one")
    (project / "setup.sh").unlink()
    (project / "setup.sh").symlink_to(outside)
    provenance = provenance_of(project)
    outside.write_text("two")
    assert changed(project, provenance) == []
