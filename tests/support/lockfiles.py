"""Lockfiles as a package or a checkout might write them by hand."""

import json


def entry_for(release, **claims):
    """The entry that npm would write for a published release, with `claims` in place of the truth."""
    entry = {"version": release.version, "resolved": release.url, "integrity": release.integrity}
    entry |= {"hasInstallScript": True, **claims}
    return {key: value for key, value in entry.items() if value is not None}


def lockfile(name, entries, field="dependencies"):
    """A lockfile whose root depends on every top-level entry. `entries` are by their path below node_modules."""
    needs = {key: "*" for key in entries if "/node_modules/" not in key}
    packages = {"": {"name": name, "version": "1.0.0", field: needs}}
    packages |= {f"node_modules/{key}": entry for key, entry in entries.items()}
    return {"name": name, "version": "1.0.0", "lockfileVersion": 3, "packages": packages}


def lock_project(world, entries, field="dependencies"):
    """Make the project one with this lockfile."""
    content = lockfile("app", entries, field)
    world.manifest(**{field: content["packages"][""][field]})
    world.write("package-lock.json", content)


def publish_shrinkwrapped(world, name, entries):
    """Publish a package that ships this lockfile as its own."""
    content = lockfile(name, entries)
    manifest = {"dependencies": content["packages"][""]["dependencies"]}
    files = {"npm-shrinkwrap.json": json.dumps(content)}
    return world.publish(name, manifest=manifest, files=files, metadata={"_hasShrinkwrap": True})
