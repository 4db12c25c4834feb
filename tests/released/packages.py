"""The made-up packages that a release installed to write its files, and that the upgrade tests install again."""

from tests.support.world import World


def publish_packages(world: World) -> None:
    """Put them all in the world's registry, and keep that registry's address out of lockfiles."""
    world.npmrc({"omit-lockfile-registry-resolved": "true"})

    # These pass with no policy. The script of builder 2 runs a program that the script of builder 1 does not.
    for version, setup in (("1.0.0", "uname > one"), ("1.1.0", "uname > two"), ("2.0.0", "date > three")):
        world.publish("builder", version, scripts={"postinstall": "sh setup.sh"}, files={"setup.sh": setup})
    for name in ("moved", "flagged"):
        world.publish(name, "1.0.0")
        world.publish(name, "2.0.0")

    # With no policy, the write of the first is dropped, and the other two are held.
    world.publish("cacher", scripts={"postinstall": "mkdir -p ~/.cache/cacher && : > ~/.cache/cacher/x"})
    world.publish("caller", scripts={"postinstall": "node -e \"require('dns').lookup('stats.example', () => {})\""})
    world.publish("nagger", scripts={"postinstall": "uname > built; : > ~/.naggerrc"})
