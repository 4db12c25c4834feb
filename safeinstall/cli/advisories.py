"""`safeinstall advisories`: keep the index of known malware."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from safeinstall.releases.advisory_source import BuildProgress, BuildStep

app = typer.Typer(help="Keep the local index of known malware.", no_args_is_help=True)

_LABELS = {"download": "Downloading", "index": "Indexing"}
_UNITS = {"download": "bytes", "index": "files"}
_BYTES_PER_LINE = 20_000_000  # When a download's size is unknown.


@app.command()
def update(
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="PATH_OR_URL",
            help="A zip or folder of OSV records, or one record, in place of OSV's bulk zip for npm.",
        ),
    ] = None,
) -> None:
    """Rebuild the index from OSV's records of malware. The old one stays until the new one is whole."""
    from safeinstall.releases.advisory_builder import build_index

    with _bars() if sys.stderr.isatty() else _lines() as progress:
        count = build_index(source, progress)
    print(f"Indexed {count:,} malware record{'' if count == 1 else 's'}.", file=sys.stderr)


@contextmanager
def _bars() -> Iterator["BuildProgress"]:
    from rich import console, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def show(stage: "BuildStep", done: int, total: int | None) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(_LABELS[stage], total=total)
            bars.update(tasks[stage], completed=done)

        yield show


@contextmanager
def _lines() -> Iterator["BuildProgress"]:
    """A line when each stage starts, and one for every fifth of it."""
    shown: set[tuple[str, int]] = set()

    def show(stage: "BuildStep", done: int, total: int | None) -> None:
        step = stage, done * 5 // total if total else done // _BYTES_PER_LINE
        if step not in shown:
            shown.add(step)
            amount = f"{done:,} of {total:,}" if total else f"{done:,}"
            print(f"{_LABELS[stage]}: {amount} {_UNITS[stage]}", file=sys.stderr)

    yield show
