"""What honest packages do outside their own folders. The stand-ins only touch the test's own project and home."""

import json

import pytest

from tests.e2e.test_delivery import grant_as_printed, refused
from tests.e2e.test_hostile import HELD

pytestmark = pytest.mark.local


def test_a_scoped_addon_builds_against_a_hoisted_gyp_file(world):
    def gyp(name, **fields):
        return json.dumps({"targets": [{"target_name": name, "type": "none", **fields}]})

    world.publish("helper", files={"h.gyp": gyp("nothing")})
    binding = gyp("addon", dependencies=["../../helper/h.gyp:nothing"])
    world.publish("@acme/addon", files={"binding.gyp": binding}, manifest={"dependencies": {"helper": "1"}})

    result = world.safeinstall("npm", "install", "@acme/addon")
    assert (result.code, result.findings) == (0, []), result
    assert world.path("node_modules/@acme/helper/nothing.target.mk").exists()


def test_a_new_link_in_types_is_held_until_the_printed_grant(world):
    world.publish("tool", scripts={"postinstall": "mkdir -p ../@types && ln -s ../tool ../@types/tool"})
    world.manifest({"tool": "1"})
    grant_as_printed(world, refused(world, HELD))

    assert world.safeinstall("npm", "install").code == 0
    assert world.path("node_modules/@types/tool").resolve() == world.path("node_modules/tool")


def test_cleaning_up_a_shared_cache_is_held_and_ignore_keeps_the_files(world):
    world.write("~/.cache/tool/old/bin", "another project's")
    world.publish("tool", scripts={"postinstall": "cd ~/.cache/tool && rm -rf old && echo new > new"})
    world.manifest({"tool": "1"})
    world.policy({"packages": {"tool": {"write": ["~/.cache/tool"]}}})

    held = refused(world, HELD)
    assert [(each["rule"], each["subject"]) for each in held.findings] == [("shared-delete", "~/.cache/tool/old")]
    assert "safeinstall allow tool --ignore '~/.cache/tool/old'" in held.stderr
    assert "With `--ignore` it stays" in held.stderr
    assert world.path("~/.cache/tool/old/bin").exists()

    assert world.safeinstall("allow", "tool", "--ignore", "~/.cache/tool/old").code == 0
    result = world.safeinstall("npm", "install")
    assert result.code == 0, result
    assert world.path("~/.cache/tool/old/bin").exists() and world.path("~/.cache/tool/new").exists()


def test_prismas_client_gets_the_named_schema_and_the_folder_of_its_engine(world):
    generate = "cp ../../../db/a.prisma ../../prisma/copy; cat ../../../db/notes > notes || true"
    world.publish("prisma")
    world.publish("@prisma/client", scripts={"postinstall": generate}, manifest={"dependencies": {"prisma": "1"}})
    world.manifest({"@prisma/client": "1"}, prisma={"schema": "db"})
    world.write("db/a.prisma", "schema")
    assert world.safeinstall("npm", "install").code == 0
    assert world.read("node_modules/prisma/copy") == "schema"

    world.write("db/notes", "not a schema")
    held = world.safeinstall("npm", "rebuild")
    assert (held.code, [each["subject"] for each in held.findings]) == (HELD, ["db/notes"]), held


def test_a_grant_of_a_scope_lets_a_script_move_a_binary_out_of_its_platform_package(world):
    world.publish("@acme/linux", files={"binary": "text"})
    moves = {"postinstall": "mv ../@acme/linux/binary ."}
    world.publish("tool", scripts=moves, manifest={"optionalDependencies": {"@acme/linux": "1"}})
    world.manifest({"tool": "1"})
    refused(world, HELD)

    world.policy({"packages": {"tool": {"write": ["node_modules/@acme"]}}})
    assert world.same_as_npm("install").findings == []
