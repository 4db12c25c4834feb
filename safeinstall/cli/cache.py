"""`safeinstall cache`."""

from typing import Annotated

import typer

from safeinstall.core.stage.tree import remove_tree
from safeinstall.managers.npm import downloads
from safeinstall.report import terminal
from safeinstall.scripts import cache as script_cache

app = typer.Typer(help="Show or clear the script cache.")


def _megabytes(size: int) -> str:
    return f"{size / 1e6:.1f} MB"


@app.callback(invoke_without_command=True)
def default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        show()


@app.command()
def show() -> None:
    """List the cached scripts, the most recently used first."""
    entries = script_cache.entries()
    for _, label, size in entries:
        print(f"{_megabytes(size):>10}  {terminal.shown(label)}")
    total = _megabytes(sum(size for _, _, size in entries))
    print(f"{terminal.counted(len(entries), 'script')}, {total}, in {script_cache.folder()}")
    print(f"npm's downloads: {_megabytes(script_cache.size_of(str(downloads.folder())))}, in {downloads.folder()}")


@app.command()
def clear(everything: Annotated[bool, typer.Option("--all", help="Also npm's downloads.")] = False) -> None:
    """Empty the script cache, so that every script runs again."""
    remove_tree(str(script_cache.folder()))
    if everything:
        remove_tree(str(downloads.folder()))
    terminal.write_lines([f"safeinstall: cleared the script cache{' and the downloads' if everything else ''}."])
