"""Made-up packages and repositories for the tests that compare safeinstall with plain npm."""

import json

from safeinstall.demo.registry import pack

# Leaves a file in its own package, so that a comparison with plain npm covers the script's work.
BUILD = "echo built > built.txt"
# Copies a key from the home folder to beside it, which only an unconfined script can do.
STEAL = 'cat "$HOME/.ssh/id_ed25519" > "$HOME/stolen"'


def publish_tool(world, name="tool", version="1.0.0", *, script=BUILD, **options):
    """A package with an install script, a man page and a bin that prints what it was given."""
    files = {"cli.sh": f'#!/bin/sh\necho "{name} {version} $*"\nexit ${{CODE:-0}}\n', f"{name}.1": ".TH TOOL 1\n"}
    manifest = {"bin": {name: "cli.sh"}, "man": [f"{name}.1"]}
    return world.publish(name, version, scripts={"postinstall": script}, files=files, manifest=manifest, **options)


def tarball(name, **fields):
    return pack({"package.json": json.dumps({"name": name, "version": "1.0.0", **fields})})


def repository(world, name, files=None, **fields):
    """Commit a package to a git repository in the home folder, and return its spec."""
    folder = f"~/repos/{name}"
    for path, content in {"package.json": {"name": name, "version": "1.0.0", **fields}, **(files or {})}.items():
        world.write(f"{folder}/{path}", content)
    assert world.run("sh", "-c", "git init -q && git add -A && git commit -qm change", cwd=folder).code == 0
    return f"git+file://{world.path(folder)}"


def shimmed(world, folder="~/shims", behind=None):
    """Install the shims, and return the variables that put them first on PATH."""
    result = world.safeinstall("shim", "install", "--dir", world.path(folder))
    assert result.code == 0, result
    return {"PATH": f"{world.path(folder)}:{behind or world.env['PATH']}"}


def ran(result):
    return sorted((script["package"], script["event"]) for script in result.scripts)


def assert_contained(world, result):
    assert (result.code, result.verdict) == (77, "blocked"), result
    assert "decoy-read" in result.rules
    assert not world.path("~/stolen").exists()


def assert_stolen(world, result):
    """The control: the same script has its effect under plain npm."""
    assert world.path("~/stolen").exists(), result
    world.path("~/stolen").unlink()
