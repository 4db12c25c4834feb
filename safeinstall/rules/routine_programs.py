"""Which system programs the behaviour lock leaves out, because the machine or a build tool chose them.

Interpreters, git, archivers and whatever reports on the user are not among them, so are listed wherever they run.
"""

from safeinstall.policy.knowledge import matches
from safeinstall.rules.processes import Program

# The system's programs that start helpers of their own choosing, or run the recipes that a generator wrote.
_DRIVERS = (
    *("make", "gmake", "cmake", "ninja", "cargo", "git", "ldd", "lsb_release"),
    *("cc", "c++", "gcc*", "g++*", "clang*", "ccache", "*-linux-*"),
)
# The compiler with its parts, and the tools with which a build finds out about it. Each machine has its own set.
_TOOLCHAIN = (
    *("cc", "c++", "cpp", "gcc*", "g++*", "clang*", "ccache", "*-linux-*", "llvm-*", "rustc", "nasm", "yasm"),
    *("cc1*", "collect2", "lto*", "as", "ld", "ld.*", "lld*", "mold", "ar", "ranlib", "nm", "strip"),
    *("objcopy", "objdump", "readelf", "ldd", "ldconfig", "getconf", "pkgconf", "*-config", "arch", "file"),
)
# What recipes are made of. Which of these one uses depends on the version of the tool that generated it.
_RECIPE_TOOLS = (
    *("sh", "make", "cmake", "ninja", "libtool", "env", "flock", "xargs", "getopt", "which", "nproc", "uname"),
    *("[", "test", "true", "false", "echo", "printf", "expr", "basename", "dirname", "pwd", "readlink", "realpath"),
    *("cat", "chmod", "cp", "install", "ln", "ls", "mkdir", "mktemp", "mv", "rm", "rmdir", "touch"),
    *("awk", "cmp", "cut", "diff", "grep", "head", "sed", "sort", "tail", "tr", "uniq", "wc"),
)
# Programs that stand in for one another, as the machine has them.
_USUAL_NAMES = {
    **dict.fromkeys(("bash", "dash", "ash"), "sh"),
    **dict.fromkeys(("gawk", "mawk"), "awk"),
    **dict.fromkeys(("egrep", "fgrep"), "grep"),
    "gmake": "make",
    "which.*": "which",
}


def usual_name(name: str) -> str:
    """Return the name that stands for a system program on every machine."""
    for pattern, usual in _USUAL_NAMES.items():
        if matches(name, (pattern,)):
            return usual
    return name


def is_routine(name: str, program: Program) -> bool:
    """Whether the system program `name`, which a build or a system program has started, is left out.

    A package can call any file `configure` or `make`, so only the system's own tool excuses what recipes are made of.
    """
    if matches(name, _TOOLCHAIN) or "/node-gyp/" in program.file:
        return True
    if program.parent is not None and _is_system_file(program.parent, ("git",)) and name.startswith("git"):
        return True  # git hands parts of its work to programs of its own.
    if not matches(usual_name(name), _RECIPE_TOOLS):
        return False
    ancestor = program.parent
    while ancestor is not None:
        if _is_system_file(ancestor, _DRIVERS):
            return True
        ancestor = ancestor.parent
    return False


def _is_system_file(program: Program, names: tuple[str, ...]) -> bool:
    """Whether the file that runs is the system's of such a name, whatever it was asked for by."""
    return program.identity.is_system and matches(program.identity.name, names)
