"""`safeinstall cache`."""

from typing import Annotated

import typer

from safeinstall.core.stage.recovery import set_aside_folder
from safeinstall.core.tree import remove_tree
from safeinstall.managers.known import download_folders
from safeinstall.report import terminal
from safeinstall.scripts import cache

app = typer.Typer(help="Show or clear the script cache.")


@app.callback(invoke_without_command=True)
def default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        show()


@app.command()
def show() -> None:
    """List the cached scripts, the most recently used first."""
    entries = cache.entries()
    for entry in entries:
        print(f"{_megabytes(entry.size):>10}  {terminal.shown(entry.label)}")
    total = sum(entry.size for entry in entries)
    print(f"{terminal.counted(len(entries), 'script')}, {_megabytes(total)}, in {cache.folder()}")
    for manager, folder in download_folders().items():
        print(f"{manager}'s downloads: {_megabytes(cache.size_of(str(folder)))}, in {folder}")
    if set_aside_folder().is_dir():
        print(f"Files set aside after interrupted installs, for you to take or delete: {set_aside_folder()}")


@app.command()
def clear(everything: Annotated[bool, typer.Option("--all", help="Also the downloaded packages.")] = False) -> None:
    """Empty the script cache, so that every script runs again."""
    remove_tree(str(cache.folder()))
    cleared = "the script cache"
    if everything:
        for folder in download_folders().values():
            remove_tree(str(folder))
        cleared += " and the downloads"
    terminal.write_lines([f"safeinstall: cleared {cleared}."])


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"
