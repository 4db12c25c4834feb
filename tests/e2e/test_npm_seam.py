"""An npm that safeinstall cannot patch, or that gets past a patch, installs nothing.

Each test alters a real copy of npm. The control is that the same copy works as plain npm.
"""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from safeinstall.managers.npm.locate import JS_DIR, OLDEST_VERSION
from tests.support import tools
from tests.support.dropin import BUILD, publish_tool, ran, repository

pytestmark = pytest.mark.bubblewrap

JS = Path(JS_DIR)
RELATIVE_REQUIRE = re.compile(r"""(?<!\.)require\(['"](\.[^'"]*)['"]\)""")
PATCH_CALL = re.compile(r"^ *patch(?:Module|Function)\((.+?),", re.MULTILINE)
ARBORIST = "@npmcli/arborist/lib/arborist/index.js"

INSTALL = ("npm", "install", "tool")
GLOBAL_INSTALL = ("npm", "install", "-g", "tool")
NPX = ("npx", "-y", "tool")
# The files of the hook that a plain install does not load, and a command that does.
LOADED_ONLY_FOR = {"global-links.js": GLOBAL_INSTALL, "npx.js": NPX}


def sources_of(preload: str) -> set[Path]:
    """Return `preload` and every file of ours that it may load."""
    found = set()
    waiting = [JS / preload]
    while waiting:
        source = waiting.pop()
        if source not in found:
            found.add(source)
            for name in RELATIVE_REQUIRE.findall(source.read_text()):
                waiting.append((source.parent / name).resolve())
    return found


def files_patched_by(source: Path) -> list[str]:
    """Return the files of npm for which one of our files has a required patch."""
    files = []
    for argument in PATCH_CALL.findall(source.read_text()):
        if source.name != "patch.js":
            assert argument.startswith("'"), f"{source} must name the file of each patch as a literal"
            files.append(argument.strip("'"))
    return files


def commands_by_patched_file() -> dict[str, set[tuple[str, ...]]]:
    """Return, for each file of npm that must be patched, commands that need it: in the sandbox and on the host."""
    commands = {}
    for source in sources_of("hook.js"):
        for file in files_patched_by(source):
            commands.setdefault(file, set()).add(LOADED_ONLY_FOR.get(source.name, INSTALL))
    for source in sources_of("guard.js"):
        for file in files_patched_by(source):
            commands.setdefault(file, set()).add(NPX)
    return commands


PATCHED = commands_by_patched_file()


class NpmCopy:
    """A copy of npm to alter. Its files are hard links, so each change puts a new file in the old one's place."""

    def __init__(self, original: Path, root: Path):
        self.root = root
        shutil.copytree(original, root, symlinks=True, copy_function=os.link)

    def package_of(self, file: str) -> Path:
        """Return the folder of the package that holds a file, which is named as a patch would name it."""
        if file.startswith("lib/"):
            return self.root
        return self.root / "node_modules" / re.match(r"(@[^/]+/)?[^/]+", file)[0]

    def path(self, file: str) -> Path:
        if file.startswith("lib/"):
            return self.root / file
        return self.root / "node_modules" / file

    def edit(self, file: str, old: str, new: str) -> None:
        text = self.path(file).read_text()
        assert old in text, f"{file} has no {old!r}"
        rewrite(self.path(file), text.replace(old, new))

    def move(self, file: str, *, leave_stale: bool = False) -> None:
        """Rename a file as a new release might, and update all that names it."""
        old = self.path(file)
        new = old.with_name("moved.js")
        package = self.package_of(file)
        os.link(old, new)
        for source in (package / "lib").rglob("*.js"):
            redirect_requires(source, old, new)
        manifest = package / "package.json"
        old_entry, new_entry = old.relative_to(package), new.relative_to(package)
        rewrite(manifest, manifest.read_text().replace(str(old_entry), str(new_entry)))
        if not leave_stale:
            old.unlink()


def rewrite(path: Path, text: str) -> None:
    path.unlink()
    path.write_text(text)


def redirect_requires(source: Path, old: Path, new: Path) -> None:
    """Make each `require` in `source` that leads to the file `old` lead to `new`."""
    text = source.read_text()
    for match in RELATIVE_REQUIRE.finditer(text):
        target = os.path.normpath(source.parent / match[1])
        if str(old) in (target, f"{target}.js", f"{target}/index.js"):
            redirected = f"require('./{os.path.relpath(new, source.parent)}')"
            rewrite(source, source.read_text().replace(match[0], redirected))


def use_toolchain(world, toolchain: tools.Toolchain) -> None:
    world.toolchain = toolchain
    world.env["PATH"] = toolchain.path


@pytest.fixture(scope="module")
def original_npm(tmp_path_factory) -> Path:
    """npm 11, on the file system of the worlds so that they can link to its files."""
    copy = tmp_path_factory.mktemp("npm") / "npm"
    unneeded = shutil.ignore_patterns("docs", "man", "gyp", "*.md", "*.map", "*.d.ts")
    shutil.copytree(tools.need("npm-11") / "lib/node_modules/npm", copy, symlinks=True, ignore=unneeded)
    return copy


@pytest.fixture
def npm(world, original_npm) -> NpmCopy:
    """A copy of npm that is the world's own, and a registry that has `tool`."""
    copy = NpmCopy(original_npm, world.root / "npm/lib/node_modules/npm")
    programs = world.root / "npm/bin"
    programs.mkdir()
    for name in ("npm", "npx"):
        (programs / name).symlink_to(copy.root / f"bin/{name}-cli.js")
    use_toolchain(world, replace(world.toolchain, npm=programs / "npm"))
    publish_tool(world)
    return copy


def deny_tool(world) -> None:
    world.policy({"deny": {"packages": ["tool"]}}, user=True)


def installed_tools(world) -> list[Path]:
    """Return each copy of `tool` in the project, the global prefix and npx's cache."""
    return [*world.project.rglob("node_modules/tool"), *world.home.rglob("node_modules/tool")]


def assert_refused(world, command, reason: str):
    """Run a command through safeinstall, and assert that it gives this reason and installs nothing."""
    before = world.snapshot()
    result = world.safeinstall(*command)
    assert (result.code, result.rules, result.stdout) == (69, {"unsupported"}, ""), result
    assert reason in result.findings[0]["message"], result
    assert result.findings[0]["remedy"]
    assert world.snapshot() == before
    assert installed_tools(world) == []
    return result


def assert_plain_npm_installs(world, command) -> None:
    program, *args = command
    result = world.npm(*args, program=program)
    assert result.code == 0, result
    assert installed_tools(world) != []


def assert_patch_is_missed(world, file: str, commands) -> None:
    """Assert that each command is refused for want of this patch alone, and downloads no package."""
    deny_tool(world)
    for command in commands:
        assert_refused(world, command, f"could not be patched: {file}.")
    assert not [path for path in world.registry.paths if path.endswith(".tgz")]
    assert_plain_npm_installs(world, commands[0])


def test_an_unaltered_copy_is_gated(world, npm):
    assert PATCHED[ARBORIST] == {INSTALL, NPX}
    deny_tool(world)
    for command in (INSTALL, NPX):
        result = world.safeinstall(*command)
        assert (result.code, result.rules) == (77, {"denied"}), result
    assert installed_tools(world) == []


@pytest.mark.parametrize("file", sorted(PATCHED))
def test_an_npm_that_has_moved_a_patched_file_is_refused(world, npm, file):
    npm.move(file)
    assert_patch_is_missed(world, file, sorted(PATCHED[file]))


def test_a_file_left_behind_at_the_old_path_does_not_count(world, npm):
    npm.move(ARBORIST, leave_stale=True)
    assert_patch_is_missed(world, ARBORIST, [INSTALL, NPX])


def test_an_npm_that_has_renamed_a_patched_method_is_refused(world, npm):
    npm.edit("@npmcli/arborist/lib/arborist/rebuild.js", "async rebuild (", "async buildAll (")
    npm.edit("@npmcli/arborist/lib/arborist/reify.js", "this.rebuild(", "this.buildAll(")
    assert_patch_is_missed(world, ARBORIST, [INSTALL, NPX])


def test_one_patched_copy_of_a_library_does_not_stand_for_another(world, npm):
    pacote = npm.path("pacote")
    nested = npm.path("@npmcli/arborist/node_modules/pacote")
    shutil.copytree(pacote, npm.root / "unaltered", copy_function=os.link)
    npm.move("pacote/lib/index.js")
    nested.parent.mkdir(exist_ok=True)
    pacote.rename(nested)
    (npm.root / "unaltered").rename(pacote)
    assert_patch_is_missed(world, "pacote/lib/index.js", [INSTALL])


def test_a_command_that_installs_nothing_is_refused_too(world, npm):
    npm.move(ARBORIST)
    assert_refused(world, ("npm", "pack"), ARBORIST)
    assert world.npm("pack").code == 0


def test_an_npm_that_lacks_only_a_patch_for_speed_installs(world, npm):
    limiter = npm.path("promise-call-limit")
    (limiter / "dist/commonjs").rename(limiter / "dist/moved")
    npm.edit("promise-call-limit/package.json", "dist/commonjs", "dist/moved")
    result = world.safeinstall(*INSTALL)
    assert (result.code, ran(result)) == (0, [("tool", "postinstall")]), result


def test_the_nested_npm_of_a_git_dependency_is_confirmed_too(world, npm):
    npm.move(ARBORIST, leave_stale=True)
    # Only the nested npm, which has this variable, takes the file that is not patched.
    choice = "require(process.env._PACOTE_NO_PREPARE_ ? './arborist/moved.js' : './arborist/index.js')"
    npm.edit("@npmcli/arborist/lib/index.js", "require('./arborist/moved.js')", choice)
    spec = repository(world, "lib", scripts={"prepare": "tool > made.txt"}, devDependencies={"tool": "1"})
    before = world.snapshot()

    result = world.safeinstall("npm", "install", spec)

    assert (result.code, result.scripts, world.registry.paths) == (69, [], []), result
    assert ARBORIST in result.stderr
    assert world.snapshot() == before
    assert world.npm("install", spec).code == 0
    assert world.read("node_modules/lib/made.txt") == "tool 1.0.0 \n"


def test_an_install_whose_plan_never_arrived_is_not_committed(world, npm):
    # The patch is on a subclass, so this goes round it.
    unpatched = "await Reifier.prototype[_loadTrees].call(this, options)"
    npm.edit("@npmcli/arborist/lib/arborist/reify.js", "await this[_loadTrees](options)", unpatched)
    assert_refused(world, INSTALL, "what it meant to install")
    assert_plain_npm_installs(world, INSTALL)
    assert world.safeinstall("npm", "rebuild").code == 0  # It has no plan to show.


def test_an_install_whose_releases_were_never_checked_is_not_committed(world, npm):
    npm.edit("@npmcli/arborist/lib/arborist/reify.js", "return this.rebuild(", "return Promise.resolve(")
    assert_refused(world, INSTALL, "what it had unpacked")
    assert_plain_npm_installs(world, INSTALL)


@pytest.mark.parametrize(
    ("call", "way_round", "reason"),
    [
        ("this[_loadTrees](", "Reifier.prototype[_loadTrees].bind(this)", "what it meant to install"),
        ("this.rebuild(", "Promise.resolve.bind(Promise)", "what it had unpacked"),
    ],
    ids=["plan", "releases"],
)
@pytest.mark.parametrize("in_nested_npm", [True, False], ids=["nested", "outer"])
def test_the_checks_of_one_tree_do_not_stand_for_another(world, npm, call, way_round, reason, in_nested_npm):
    # Only the nested npm, which builds a git dependency's tree, has this variable.
    goes_round = f"Boolean(process.env._PACOTE_NO_PREPARE_) === {str(in_nested_npm).lower()}"
    usual_way = f"{call.removesuffix('(')}.bind(this)"
    npm.edit("@npmcli/arborist/lib/arborist/reify.js", call, f"({goes_round} ? {way_round} : {usual_way})(")
    spec = repository(world, "lib", scripts={"prepare": "true"}, devDependencies={"tool": "1"})
    before = world.snapshot()
    result = world.safeinstall("npm", "install", spec)
    assert result.code == 69, result
    assert reason in result.stderr
    assert world.snapshot() == before
    assert world.npm("install", spec).code == 0


def test_an_install_that_ends_before_its_script_does_is_not_committed(world, npm):
    impatient = """(options) => Promise.race([
      require('@npmcli/run-script')(options),
      new Promise((done) => setInterval(() => require('node:fs').existsSync('started') && done(), 20).unref()),
    ])"""
    npm.edit("lib/commands/install.js", "require('@npmcli/run-script')", impatient)
    world.manifest(scripts={"postprepare": "touch started; sleep 600"})
    world.env["SAFEINSTALL_TRACER"] = "strace"  # With no overlay, npm sees the script's file while that runs.
    assert_refused(world, ("npm", "install"), "while a script was still running")
    world.manifest(scripts={"postprepare": "touch ended"})
    assert world.safeinstall("npm", "install").code == 0
    assert world.path("ended").exists()


def test_npm_may_not_start_a_program_that_is_no_lifecycle_script(world, npm):
    # This npm shrugs off the failure, so only safeinstall's own verdict can stop the install.
    stray = "try { require('child_process').spawn('touch', ['stray']) } catch {}"
    npm.edit("lib/commands/install.js", "async exec (args) {", f"async exec (args) {{ {stray}")
    assert_refused(world, INSTALL, "tried to start touch")
    assert_plain_npm_installs(world, INSTALL)
    assert world.path("stray").exists()


def test_a_script_that_gets_past_the_hook_meets_a_shell_that_fails(world, npm):
    # The hook does not see a process that is started synchronously.
    past_the_hook = """(command, args, { shell, cwd }) => {
      console.error(`the shell is ${shell}`)
      require('child_process').execSync(command, { shell, cwd })
      return Promise.resolve({ code: 0 })
    }"""
    npm.edit("@npmcli/run-script/lib/run-script-pkg.js", "require('@npmcli/promise-spawn')", past_the_hook)
    world.write(".npmrc", "script-shell=/bin/sh\n")
    world.npmrc({"script-shell": "/bin/sh"})
    env = {"npm_config_script_shell": "/bin/sh"}
    args = ["install", "tool", "--script-shell=/bin/bash"]
    before = world.snapshot()

    result = world.safeinstall("npm", *args, env=env)

    assert (result.code, result.scripts) == (1, []), result
    assert "the shell is /bin/false" in result.stderr
    assert world.snapshot() == before
    assert "the shell is /bin/bash" in world.npm(*args, env=env).stderr
    assert world.read("node_modules/tool/built.txt") == "built\n"


def test_the_oldest_npm_installs_prepares_runs_programs_and_relinks(world):
    assert tools.OLDEST_NPM == OLDEST_VERSION
    use_toolchain(world, tools.toolchain(tools.OLDEST_NPM))
    publish_tool(world)
    spec = repository(world, "lib", scripts={"prepare": "tool > made.txt"}, devDependencies={"tool": "1"})
    world.manifest({"tool": "1", "lib": spec}, workspaces=["a"])
    world.write("a/package.json", {"name": "a", "version": "1.0.0", "scripts": {"prepare": BUILD}})

    program = world.safeinstall(*NPX, "word", cwd=world.home)
    assert (program.code, ran(program)) == (0, [("tool", "postinstall")]), program
    assert program.stdout.endswith("tool 1.0.0 word\n")  # This npm prints a banner first.

    install = world.safeinstall("npm", "install")
    assert (install.code, install.report["npm_version"]) == (0, OLDEST_VERSION), install
    assert world.read("node_modules/tool/built.txt") == "built\n"
    assert world.read("node_modules/lib/made.txt") == "tool 1.0.0 \n"

    relink = world.safeinstall("npm", "version", "minor", "-w", "a")
    assert (relink.code, set(ran(relink))) == (0, {("a", "prepare")}), relink
    assert '"version": "1.1.0"' in world.read("package-lock.json")


def test_the_npm_before_the_oldest_is_refused(world):
    use_toolchain(world, tools.toolchain(tools.TOO_OLD_NPM))
    publish_tool(world)
    for command in (INSTALL, NPX):
        result = assert_refused(world, command, f"npm {tools.TOO_OLD_NPM} is not supported")
        assert OLDEST_VERSION in result.stderr
    assert_plain_npm_installs(world, INSTALL)


@pytest.mark.parametrize("version", ["13.0.0", "11.what", "10.6.0-pre.1"])
def test_a_version_out_of_range_or_unparsable_is_refused(world, version):
    world.write("~/odd/package.json", {"name": "npm", "version": version})
    main = world.write("~/odd/bin/npm-cli.js", "#!/usr/bin/env node\nconsole.log('ran')")
    main.with_name("npm").symlink_to(main)
    use_toolchain(world, replace(world.toolchain, npm=main.with_name("npm")))
    assert_refused(world, INSTALL, f"npm {version} is not supported")
