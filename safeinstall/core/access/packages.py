"""The node_modules of a script on which a grant rests: only its own package, and those that it depends on."""

import os
from dataclasses import replace

from safeinstall.core.access.facts import ProjectFacts
from safeinstall.core.access.plan import PathRule, PlanDraft, StandIn
from safeinstall.core.script import Script, VisiblePackages
from safeinstall.files import is_within


def hide_other_packages(draft: PlanDraft, script: Script, visible: VisiblePackages, project: ProjectFacts) -> None:
    """Empty each node_modules that holds strangers, and put the visible packages and their links back in."""
    around = {folder for folder in project.module_folders if not is_within(folder, script.folder)}
    emptied = around | visible.shared_modules
    for path in sorted(emptied | visible.folders):  # Outermost first, since each may lie in the one before.
        if path in emptied:
            if draft.around(path) and not draft.is_throwaway(path):
                draft.add(PathRule(path, "readable"))
        elif path != script.folder and _is_in_emptied(draft, path):
            draft.add(PathRule(path, "readable", project.on_host(path)))
    for path, text in sorted(visible.links.items()):
        if _is_in_emptied(draft, path):
            draft.stand_ins.append(StandIn(path, "link", origin=text))


def add_places_for_rules(draft: PlanDraft, visible: VisiblePackages) -> None:
    """Give each path that is shown inside an emptied node_modules an entry there. Call this once all rules are in."""
    new_entries = []
    for path, rule in draft.rules.items():
        if not _is_in_emptied(draft, path):
            continue
        if path in visible.new_entries and rule.granted and rule.granted.is_in_modules:
            new_entries.append(rule)
        else:
            draft.stand_ins.append(StandIn(path, "file" if path in visible.granted_files else "folder"))
    for rule in new_entries:
        _let_script_make(draft, rule)


def _let_script_make(draft: PlanDraft, rule: PathRule) -> None:
    """Leave a granted entry for the script to make, as a file, a folder or a link. All else that it adds is dropped."""
    modules = draft.around(os.path.dirname(rule.path))
    assert modules and rule.granted
    draft.add(PathRule(modules.path, "throwaway"))
    draft.add(replace(rule, granted=replace(rule.granted, is_replaceable=True)))


def _is_in_emptied(draft: PlanDraft, path: str) -> bool:
    rule = draft.around(os.path.dirname(path))
    return (
        rule is not None and rule.access == "readable" and rule.source is None and rule.path.endswith("/node_modules")
    )
