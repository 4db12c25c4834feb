"""The programs that a script finds, beyond the backend's system."""

import os
from collections.abc import Collection

from safeinstall.core.access.facts import MachineFacts
from safeinstall.core.access.plan import GrantedPath, PathRule, PlanDraft, StandIn
from safeinstall.core.layout import Layout, is_system
from safeinstall.core.user_tools import UserTool
from safeinstall.files import is_within
from safeinstall.policy.knowledge import matches
from safeinstall.policy.model import Deny, Grants

HELPERS_FOLDER = "/run/safeinstall/js"  # Our own JavaScript.
HOOK_FOLDER = "/run/safeinstall/hook"  # Our patches for the package manager.
# `first` in here comes before the system's PATH, and `last` after it.
EXTRA_PROGRAMS_FOLDER = "/run/safeinstall/tools"
GRANTED_FOLDER = "/run/safeinstall/granted"
CERTIFICATES_FILE = f"{GRANTED_FOLDER}/ca.pem"


def add_tools(
    draft: PlanDraft, grants: Grants, deny: Deny, layout: Layout, machine: MachineFacts, hidden: Collection[str]
) -> None:
    """Show the package manager, Node's headers, our fake programs and the programs that are granted."""
    for path, source in machine.tools.items():
        _add_readable(draft, path, source)
    if not grants.exec and not grants.hosts:
        return
    draft.add(PathRule(GRANTED_FOLDER, "readable"))
    draft.stand_ins.append(StandIn(CERTIFICATES_FILE, "file", machine.certificates))
    # A granted program may be one that we have a fake of, or lie where the sandbox does not reach.
    for name, real in machine.granted_programs.items():
        if matches(name, deny.exec) or layout.is_in_project(real):
            continue
        tool = machine.granted_tools.get(name, UserTool({name: real}))
        _add_user_tool(draft, tool, hidden)
        if not is_within(real, "/usr") and _is_unshown(draft, real):
            _add_readable(draft, real, real)


def _add_user_tool(draft: PlanDraft, tool: UserTool, hidden: Collection[str]) -> None:
    for name, file in tool.programs.items():
        draft.stand_ins.append(StandIn(os.path.join(GRANTED_FOLDER, name), "link", origin=file))
    for path in tool.paths:
        if _is_unshown(draft, path) and not any(is_within(path, folder) for folder in hidden):
            draft.add(PathRule(path, "readable", path, GrantedPath(path)))
    for link, text in tool.links.items():
        folder = os.path.dirname(link)
        if draft.around(link) is None and not is_system(folder):
            draft.add_throwaway(folder)
        if draft.is_throwaway(link):
            draft.stand_ins.append(StandIn(link, "link", origin=text))


def _is_unshown(draft: PlanDraft, path: str) -> bool:
    around = draft.around(path)
    return around is None or (around.access == "throwaway" and around.path != path)


def _add_readable(draft: PlanDraft, path: str, source: str) -> None:
    if path not in draft.rules:  # The manager may be the very package whose script this is.
        draft.add(PathRule(path, "readable", source))
