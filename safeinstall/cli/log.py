"""`safeinstall log` and `safeinstall log verify`."""

import signal
from typing import Annotated, Any

import typer

from safeinstall.install.outcome import Ending, ending_of
from safeinstall.policy.findings import Package
from safeinstall.report import audit
from safeinstall.report.document import encode
from safeinstall.report.terminal import counted, distinct, listed, script_name, shown, warn

app = typer.Typer(help="List the audit log, or check that it is intact.")

_MOST_REASONS = 3


@app.callback(invoke_without_command=True)
def show(
    context: typer.Context,
    as_json: Annotated[bool, typer.Option("--json", help="Print whole entries, as JSON Lines.")] = False,
) -> None:
    """List every recorded run, oldest first."""
    if context.invoked_subcommand:
        return
    number = 0
    for number, entry in enumerate(audit.entries(), 1):
        line = _line(entry) if entry else None
        if line is None:
            warn(f"line {number} of the log cannot be read. Run `safeinstall log verify`.")
        elif as_json:
            typer.echo(encode(entry).decode().rstrip())
        else:
            typer.echo(line)
    if not number:
        typer.echo("No runs are recorded.", err=True)


@app.command()
def verify() -> None:
    """Find an edited, removed or reordered entry. Exits with 77 if there is one."""
    head = audit.verify()
    if head.entries:
        typer.echo(f"The audit log is intact: {counted(head.entries, 'run')}, last hash {head.hash}")
    else:
        typer.echo("No runs are recorded.")


def _line(entry: dict[str, Any]) -> str | None:
    """Return the entry as one line, or None if it lacks a field."""
    try:
        # Worked out afresh, since older entries have no `ending`.
        ending = ending_of(entry["verdict"], entry["exit_code"], [finding["rule"] for finding in entry["findings"]])
        run = f"{entry['number']:>4}  {entry['time']}  {ending:<11}  {entry['project']}"
        line = f"{shown(run, 300)}  {shown(' '.join(entry['command']), 80)}"
        if entry.get("nested_projects"):
            line += f", also in {listed(entry['nested_projects'])}"
        reasons = _reasons(entry, ending)
        if reasons:
            line += f"  ({listed(distinct(reasons), _MOST_REASONS)})"
    except (AttributeError, KeyError, TypeError, ValueError):
        return None
    return line


def _reasons(entry: dict[str, Any], ending: Ending) -> list[str]:
    """Return why the run did not simply pass."""
    if ending == "interrupted":
        return [f"by {signal.Signals(entry['exit_code'] - 128).name}"]
    if ending == "failed":
        failed = [_name(script, script["event"]) for script in entry["scripts"] if script["exit_code"]]
        return [f"exit code {entry['exit_code']}", *reversed(failed)]  # The last one ended the install.
    return [_reason(finding) for finding in entry["findings"] if finding["action"] != "warn"]


def _reason(finding: dict[str, Any]) -> str:
    if finding["package"]:
        return f"{_name(finding)} {finding['rule']}"
    return str(finding["rule"])


def _name(item: dict[str, Any], event: str = "") -> str:
    """Return the package of a script or a finding."""
    return script_name(Package(item["package"], item["version"], location=item.get("location", "")), event)
