"""Honest scripts that look a little like malicious ones pass with no grant."""

import json
import shutil

import pytest

from tests.support.dropin import publish_tool

DOT_FILES = {
    "~/.bashrc": "alias ll='ls -l'\n",
    "~/.profile": "umask 022\n",
    "~/.config/git/ignore": "*.swp\n",
    "~/.editorconfig": "root = true\n",
    "~/.cache/tool/old": "",
    "~/package.json": "{}",
}
LOOKALIKES = {
    "compiler-probe": "echo 'int main(){return 0;}' > /tmp/p.c && cc /tmp/p.c -o /tmp/p$$ && /tmp/p$$",
    "asks-git": "git rev-parse --show-toplevel > top; git config user.name; true",
    "asks-npm": "npm config get registry > /dev/null && npm run -s inner",
    "own-process": "cat /proc/self/status > /dev/null && node -e \"fs.readFileSync('/proc/self/environ')\"",
    "cleans-up": "mkdir -p build/deep && touch build/deep/a.o && rm -rf build ~/.cache/cleans-up",
    "keeps-a-cache": "mkdir -p ~/.cache/keeps && echo 1 > ~/.cache/keeps/seen",
    "replaces-its-stub": "cp /bin/true stub.new && mv stub.new cli.js",
    "generates-a-script": "echo 'echo made > made' > make.sh && sh make.sh && chmod +x index.js",
    "asks-about-libc": "ldd --version > /dev/null && ldd /bin/sh > /dev/null && getconf LONG_BIT && uname -m",
    "looks-for-tools": "command -v gh docker curl > /dev/null; test -e ~/.ssh; true",
}


def move_into_home(world):
    world.project = world.path("~/code/app")
    for path, text in DOT_FILES.items():
        world.write(path, text)
    world.manifest()


def use_nvm(world):
    node = world.toolchain.node
    prefix = world.path("~/.nvm/versions/node/v22.0.0")
    (prefix / "bin").mkdir(parents=True)
    shutil.copy(node, prefix / "bin/node")
    shutil.copytree(world.toolchain.npm.resolve().parents[1], prefix / "lib/node_modules/npm", symlinks=True)
    for tool in ("npm", "npx"):
        (prefix / "bin" / tool).symlink_to(f"../lib/node_modules/npm/bin/{tool}-cli.js")
    world.env["PATH"] = f"{prefix}/bin:{world.env['PATH']}"


def publish_lookalikes(world):
    for name, command in LOOKALIKES.items():
        scripts = {"postinstall": command, "inner": "node -e 0"}
        world.publish(name, scripts=scripts, files={"cli.js": "#!/bin/sh\n"}, manifest={"bin": "cli.js"})
    world.manifest(dict.fromkeys(LOOKALIKES, "1.0.0"))
    world.git("init")


def test_lookalikes_pass_and_their_behaviour_is_the_same_everywhere(world):
    move_into_home(world)
    publish_lookalikes(world)

    result = world.safeinstall("npm", "install")

    assert result.code == 0, result
    assert [(each["package"], each["rule"]) for each in result.findings] == [("keeps-a-cache", "dropped-write")]
    assert {each["package"]: each["exit_code"] for each in result.scripts} == dict.fromkeys(LOOKALIKES, 0)
    behaviour = {each["package"]: each["behaviour"] for each in result.scripts}
    assert behaviour["compiler-probe"]["programs"] == ["<generated>", "cc", "sh"]
    assert behaviour["asks-about-libc"]["programs"] == ["getconf", "ldd", "sh", "uname"]
    assert behaviour["asks-npm"] == {"programs": ["node", "npm", "sh"], "hosts": [], "reads": [], "writes": []}
    assert behaviour["keeps-a-cache"]["writes"] == ["~/.cache/keeps"]


@pytest.mark.local
def test_a_build_log_with_the_environment_is_held_not_blocked(world):
    world.publish("logger", scripts={"install": "env > build.log"})
    world.manifest({"logger": "1.0.0"})

    result = world.safeinstall("npm", "install")

    assert (result.verdict, result.rules) == ("held", {"decoy-leak"}), result


@pytest.mark.local
def test_ordinary_project_scripts_pass_in_the_home_folder_under_nvm(world):
    move_into_home(world)
    use_nvm(world)
    world.use_workload("webapp")
    manifest = json.loads(world.read("package.json"))
    tools = {
        name: version
        for field in ("dependencies", "devDependencies")
        for name, version in manifest.get(field, {}).items()
        if name in ("vite", "typescript")
    }
    world.manifest(
        tools,
        type="module",
        scripts={
            "preinstall": 'node -e "console.log(process.version)" && cp .env.example .env',
            "postinstall": "git rev-parse HEAD > revision && git status --short && npx tsc",
            "prepare": "npm run build",
            "build": "vite build && esbuild src/a.ts --outfile=out/e.js && rollup out/a.js -o out/r.js",
        },
    )
    world.write(".env.example", "MODE=dev\n")
    world.write("src/a.ts", "export const a = 1;\n")
    world.write("index.html", '<script type="module" src="/src/a.ts"></script>')
    world.write("vite.config.js", "export default {}\n")
    world.write(
        "tsconfig.json",
        {"compilerOptions": {"outDir": "out", "module": "es2020", "types": [], "lib": ["es5"]}, "include": ["src"]},
    )
    world.git("init")
    world.git("add", ".")
    world.git("commit", "-m", "Start")

    result = world.safeinstall("npm", "install", "--offline")

    assert (result.code, result.findings) == (0, []), result
    assert world.read("revision").strip() == world.git("rev-parse", "HEAD")
    assert world.read(".env") == "MODE=dev\n"
    assert all(world.path(path).is_file() for path in ("out/a.js", "out/e.js", "out/r.js", "dist/index.html"))


@pytest.mark.local
def test_the_webapp_workload_equals_plain_npms_file_for_file(world):
    world.use_workload("webapp")

    result = world.same_as_npm("ci", "--offline")

    assert result.verdict == "pass"
    assert len(json.loads(world.read("node_modules/.package-lock.json"))["packages"]) > 500


@pytest.mark.local
@pytest.mark.parametrize("scripts", [{}, {"prepare": "touch prepared"}], ids=["plain", "prepare"])
def test_the_project_may_hold_our_cache_and_the_toolchain(world, scripts):
    """As when it is the home folder itself, or when a CI job keeps its caches in the checkout."""
    use_nvm(world)
    publish_tool(world)
    world.write("~/package.json", {"scripts": scripts})

    for args in (["tool"], []):
        result = world.safeinstall("npm", "install", *args, cwd="~/")
        assert (result.code, result.findings) == (0, []), result
    assert world.read("~/node_modules/tool/built.txt") == "built\n"
    assert world.path("~/prepared").exists() == bool(scripts)
    assert world.run("node", "-e", "").code == 0
