"""`safeinstall shim`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from safeinstall.dirs import data_dir
from safeinstall.errors import UsageError
from safeinstall.files import write_atomically
from safeinstall.launch import ENVIRONMENT_FD, LAUNCHER, is_shim, on_path
from safeinstall.managers.known import DEFAULT_MANAGER, tools_to_shim
from safeinstall.managers.tools import MANAGER_OF
from safeinstall.report import terminal

# The shell comes first because, were our interpreter gone, a `#!` naming it would make PATH's search move on
# to the real npm without a word. It passes its own environment, as it drops names like npm_config_@scope:registry.
_TEMPLATE = """#!/bin/sh
# safeinstall shim
[ -x {python} ] && [ -r {entry} ] && exec {python} -IS {entry} {tool} "$@" {fd}<<END
$(/usr/bin/base64 </proc/$$/environ 2>/dev/null)
END
echo "safeinstall: this {tool} is a shim, and the safeinstall behind it is gone, so nothing was run." >&2
echo "  Install safeinstall again and run 'safeinstall shim install', or delete $0." >&2
exit 69
"""

app = typer.Typer(help="Put safeinstall on PATH in place of each package manager.", no_args_is_help=True)
Folder = Annotated[Path | None, typer.Option("--dir", help="Where the shims go. By default, under XDG_DATA_HOME.")]


def default_folder() -> Path:
    return data_dir() / "bin"


def script_for(tool: str) -> bytes:
    python, _, entry = LAUNCHER
    script = _TEMPLATE.format(python=shlex.quote(python), entry=shlex.quote(entry), tool=tool, fd=ENVIRONMENT_FD)
    return os.fsencode(script)


def path_advice(folder: Path) -> str:
    return f'export PATH={shlex.quote(str(folder))}:"$PATH"'


@app.command()
def install(folder: Folder = None) -> None:
    """Write a shim for npm and npx, and for each other package manager that is on PATH."""
    folder = (folder or default_folder()).absolute()
    tools = tools_to_shim(os.environ, folder)
    for tool in tools:
        path = folder / tool
        if os.path.lexists(path) and not is_shim(str(path)):
            raise UsageError(f"{path} exists, and is not our shim.", "Choose a folder of its own with --dir.")
    for tool in tools:
        write_atomically(folder / tool, script_for(tool), mode=0o755)
    names = f"{', '.join(tools[:-1])} and {tools[-1]}"
    terminal.write_lines([f"safeinstall: wrote the {names} shims to {folder}.", *_next_steps(folder)])


def _next_steps(folder: Path) -> list[str]:
    found = list(on_path(DEFAULT_MANAGER, os.environ))
    if not found or not is_shim(found[0]):
        return [
            "They are not active yet. Put this last in your shell's start-up file, after any version manager:",
            f"  {path_advice(folder)}",
            "Then check with `safeinstall doctor`.",
        ]
    if os.path.samefile(os.path.dirname(found[0]), folder):
        return ["They come first on PATH. In a shell that is already open, run `hash -r`."]
    return [f"Another shim, {found[0]}, comes first on PATH."]


@app.command()
def uninstall(folder: Folder = None) -> None:
    """Remove the shims, and nothing else."""
    folder = (folder or default_folder()).absolute()
    ours = [folder / tool for tool in MANAGER_OF if is_shim(str(folder / tool))]
    for path in ours:
        path.unlink()
    if ours:
        lines = [f"safeinstall: removed the shims from {folder}."]
    else:
        lines = [f"safeinstall: there is no shim in {folder}."]
    others = {os.path.dirname(path) for path in on_path(DEFAULT_MANAGER, os.environ) if is_shim(path)}
    for other in sorted(others):
        lines.append(f"There is still one in {other}: remove it with --dir.")
    terminal.write_lines(lines)
