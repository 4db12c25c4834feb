"""What the project's own scripts get so that they can ask for a nested install. A dependency gets none of it."""

from safeinstall.core.access.facts import ProjectFacts
from safeinstall.core.access.plan import AccessPlan, PathRule, PlanDraft, StandIn

NESTED_PORT = 29519
_PORT_FILE = "/run/safeinstall/nested-port"  # The manager's hook in a script's sandbox asks only if this is there.
# Where a program is installed that a script runs once, as with npx. It is in the stage only, and is never committed.
FETCHED_PROGRAMS = "/safeinstall-programs"


def add_nested_installs(draft: PlanDraft, project: ProjectFacts) -> None:
    draft.add(PathRule(_PORT_FILE, "readable"))
    draft.stand_ins.append(StandIn(_PORT_FILE, "file", str(NESTED_PORT).encode()))
    draft.add(PathRule(FETCHED_PROGRAMS, "readable", project.on_host(FETCHED_PROGRAMS)))


def writable_folders(plan: AccessPlan, project: ProjectFacts) -> list[str]:
    """Return the real paths that a script may write, outermost first. All that it can read of them is in the stage."""
    paths = []
    for rule in plan.rules.values():
        if rule.access == "writable" and rule.source == project.on_host(rule.path):
            paths.append(rule.path)
    return sorted(paths)
