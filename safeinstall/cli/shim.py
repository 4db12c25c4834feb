"""`safeinstall shim`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from safeinstall import shim
from safeinstall.dirs import data_dir
from safeinstall.errors import UsageError
from safeinstall.files import write_atomically
from safeinstall.managers.npm.locate import is_shim, on_path
from safeinstall.managers.npm.passthrough import LAUNCHER
from safeinstall.report import terminal

TOOLS = ("npm", "npx")

app = typer.Typer(help="Put safeinstall on PATH as npm and npx.", no_args_is_help=True)
Folder = Annotated[Path | None, typer.Option("--dir", help="Where the shims go. By default, under XDG_DATA_HOME.")]


def default_folder() -> Path:
    return data_dir() / "bin"


def script_for(tool: str) -> bytes:
    python, _, entry = map(shlex.quote, LAUNCHER)
    return os.fsencode(shim.TEMPLATE.format(python=python, entry=entry, tool=tool, fd=shim.ENVIRONMENT_FD))


def path_advice(folder: Path) -> str:
    return f'export PATH={shlex.quote(str(folder))}:"$PATH"'


@app.command()
def install(folder: Folder = None) -> None:
    """Write the npm and npx shims."""
    folder = (folder or default_folder()).absolute()
    for path in (folder / tool for tool in TOOLS):
        if os.path.lexists(path) and not is_shim(str(path)):
            raise UsageError(f"{path} exists, and is not our shim.", "Choose a folder of its own with --dir.")
    for tool in TOOLS:
        write_atomically(folder / tool, script_for(tool), mode=0o755)
    lines = [f"safeinstall: wrote the npm and npx shims to {folder}."]
    first = next(on_path("npm", os.environ), "")
    if is_shim(first) and os.path.samefile(os.path.dirname(first), folder):
        lines.append("They come first on PATH. In a shell that is already open, run `hash -r`.")
    elif is_shim(first):
        lines.append(f"Another shim, {first}, comes first on PATH.")
    else:
        lines += [
            "They are not active yet. Put this last in your shell's start-up file, after any version manager:",
            f"  {path_advice(folder)}",
            "Then check with `safeinstall doctor`.",
        ]
    terminal.write_lines(lines)


@app.command()
def uninstall(folder: Folder = None) -> None:
    """Remove the shims, and nothing else."""
    folder = (folder or default_folder()).absolute()
    ours = [folder / tool for tool in TOOLS if is_shim(str(folder / tool))]
    for path in ours:
        path.unlink()
    lines = [
        f"safeinstall: removed the shims from {folder}." if ours else f"safeinstall: there is no shim in {folder}."
    ]
    others = {os.path.dirname(path) for path in on_path("npm", os.environ) if is_shim(path)}
    terminal.write_lines(
        [*lines, *(f"There is still one in {other}: remove it with --dir." for other in sorted(others))]
    )
