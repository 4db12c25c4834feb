"""What a test must know to mean the same under pnpm and Yarn, in each version."""

import re
import shlex

import yaml

from tests.support.snapshot import remove

PNPM = ("pnpm-10", "pnpm-11", "pnpm-12")
YARN = ("yarn-1", "yarn-4")
# Each holds the time of the install, or of its files. Tests show instead that the manager accepts them.
TIMED_FILES = ("*.modules.yaml", "*.pnpm-workspace-state*.json", ".yarn/install-state.gz")

# These tell of the manager's pace, of what it has downloaded, or that it links from its store where we have it copy.
_INCIDENTAL_LINES = re.compile(
    r"Progress: |Packages are (hard linked|copied|cloned) |  (Content-addressable|Virtual) store is at"
    r"|\? Verifying lockfile|➤ YN0013: |[↓+-]+$"
)
_TIME = re.compile(r" ?\(?(\d+ entr\w+ )?in (\d+(\.\d+)?(ms|s|m) ?)+\)?| \(verified .*\)| \(\d+% downloaded\)")


def furnish(world) -> None:
    """Give the user settings under which every script runs, and the loopback registry is used."""
    if world.manager == "pnpm-10":
        world.npmrc({"dangerously-allow-all-builds": "true"})
    elif world.tool == "pnpm":
        world.env["pnpm_config_dangerously_allow_all_builds"] = "true"
        world.env["pnpm_config_fetch_retries"] = "0"
    elif world.manager == "yarn-4":
        berry_settings(world)


def berry_settings(world, **settings) -> None:
    usual = {
        "nodeLinker": "node-modules",
        "enableScripts": True,
        "enableTelemetry": False,
        "httpRetry": 0,
        "npmRegistryServer": world.registry.url,
        "unsafeHttpWhitelist": ["127.0.0.1"],
    }
    world.write("~/.yarnrc.yml", yaml.safe_dump(usual | settings))


def frozen(world) -> list[str]:
    """The install that takes the lockfile as it is."""
    return ["install", "--immutable" if world.manager == "yarn-4" else "--frozen-lockfile"]


def lockfile(world) -> str:
    return "pnpm-lock.yaml" if world.tool == "pnpm" else "yarn.lock"


def users_store(world) -> str:
    stores = {"yarn-1": "~/.cache/yarn", "yarn-4": "~/.local/share/yarn"}
    return stores.get(world.manager, "~/.local/share/pnpm")


def workspace_file(world, **settings) -> None:
    world.write("pnpm-workspace.yaml", yaml.safe_dump(settings))


def monorepo(world, dependencies=None, **fields) -> None:
    """Make the project the root of the workspaces in packages/."""
    if world.tool == "pnpm":
        workspace_file(world, packages=["packages/*"])
    else:
        fields["workspaces"] = ["packages/*"]
    world.manifest(dependencies, private=True, **fields)


def start_again(world) -> None:
    """Take away all that an install has left in the project, but the lockfile."""
    for name in ("node_modules", ".yarn/install-state.gz"):
        remove(world.path(name))


def comparable_output(text: str) -> list[str]:
    lines = [_TIME.sub("", line) for line in text.splitlines() if not _INCIDENTAL_LINES.match(line)]
    return [line for line in lines if line.strip()]


def installed(world, name, file="package.json"):
    """The path of a file in one of the project's dependencies."""
    return world.path(f"node_modules/{name}/{file}")


def add_code(world, source: str) -> str:
    """Have the manager load this JavaScript from the project, in the way that it offers. Returns the file's name."""
    if world.tool == "pnpm":
        name = ".pnpmfile.cjs"
    elif world.manager == "yarn-4":
        name = ".yarn/plugins/own.cjs"
        source = f"module.exports = {{ name: 'own', factory: () => ({{}}) }}\n{source}"
        world.write(".yarnrc.yml", f"plugins:\n  - path: {name}\n")
    else:
        name = "tools/yarn-1.22.22.js"
        official = world.toolchain.manager.resolve().parents[1] / "lib/cli.js"
        source = f"{{ {source} }}\n{official.read_text().partition(chr(10))[2]}\nmodule.exports.default()"
        world.write(".yarnrc", f'yarn-path "{name}"\n')
    world.write(name, source)
    return name


def allow_as_printed(world, result, *options) -> None:
    """Run the `safeinstall allow` that a hold has printed."""
    command = next(line for line in result.stderr.splitlines() if "safeinstall allow " in line)
    allowed = world.safeinstall(*shlex.split(command.partition("safeinstall ")[2]), *options)
    assert allowed.code == 0, allowed
