"""The plan for one script.

A dependency can write its own folder, and read the node_modules around it. The project's own scripts can write the
staged project. To both, the home folder and /tmp are throwaways, with decoys where secrets would be.
"""

import os
from pathlib import Path

from safeinstall.core.access.facts import MachineFacts, ProjectFacts
from safeinstall.core.access.git import add_git_folder
from safeinstall.core.access.grants import DeniedPaths, add_read_grants, add_write_grants
from safeinstall.core.access.manifests import hide_logins
from safeinstall.core.access.nested import NESTED_PORT, add_nested_installs
from safeinstall.core.access.packages import add_places_for_rules, hide_other_packages
from safeinstall.core.access.plan import AccessPlan, PathRule, PlanDraft, StandIn
from safeinstall.core.access.tools import add_tools
from safeinstall.core.access.variables import decoy_variables, script_variables
from safeinstall.core.decoys import Decoys
from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.service import DNS_PORT, transparent_ports
from safeinstall.core.layout import Layout
from safeinstall.core.redactor import Redactor
from safeinstall.core.repository import holds_login
from safeinstall.core.script import Script
from safeinstall.files import is_within
from safeinstall.policy.knowledge import knowledge
from safeinstall.policy.model import Deny, Grants
from safeinstall.policy.places import Places


def plan_for_script(
    script: Script,
    *,
    grants: Grants,
    deny: Deny,
    project: ProjectFacts,
    machine: MachineFacts,
    decoys: Decoys,
    redactor: Redactor,
) -> AccessPlan:
    """Return all that the script may see, change and reach. Raises PolicyError for a grant that is not safe to use."""
    layout = project.layout
    denied = DeniedPaths(layout.places, deny, project.our_folders)
    hidden = _hidden_paths(project)
    whole_config = _may_read_git_config(grants, denied, project)

    draft = PlanDraft()
    _add_throwaways(draft, layout)
    _add_packages(draft, script, project)
    if script.visible:
        hide_other_packages(draft, script, script.visible, project)
    add_git_folder(draft, project, with_history=script.is_project, whole_config=whole_config)
    modules = visible_modules(script, project)
    folder = own_folder(script, layout)
    add_write_grants(draft, project, denied, own_folder=folder, modules=modules, ignored=grants.ignore)
    if script.is_project:
        add_nested_installs(draft, project)
    add_tools(draft, grants, deny, layout, machine, hidden)
    add_read_grants(draft, project, denied, hidden)
    hide_logins(draft, project.manifests, redactor.without_plain_words)
    _add_decoys(draft, grants, layout.places, decoys)
    if script.visible:
        add_places_for_rules(draft, script.visible)

    hosts = HostAccess(allow=grants.hosts, deny=deny.hosts, upstream=machine.upstream)
    return AccessPlan(
        home=layout.home,
        rules=draft.rules,
        stand_ins=tuple(draft.stand_ins),
        blank=_blank_paths(draft, project, whole_config=whole_config),
        hidden=hidden,
        variables=script_variables(script, grants, deny, project, machine, redactor),
        decoy_variables=decoy_variables(script, grants, machine, decoys),
        hosts=hosts,
        tcp_ports=transparent_ports(hosts) if grants.hosts else (),
        broker_port=NESTED_PORT if script.is_project else None,
        udp_ports=(DNS_PORT,),  # Even with no grant, so that the trace shows which names it wanted.
    )


def own_folder(script: Script, layout: Layout) -> str:
    """Return the folder that the script may write: its package or, for the project's own scripts, the project."""
    if script.is_project and layout.project and layout.is_in_project(script.folder):
        return layout.project
    return script.folder


def searched_modules(script: Script, layout: Layout, checkout: str | None) -> list[str]:
    """Return each node_modules that Node searches when a dependency's script imports something.

    Only folders of this install count, so that a stray ~/node_modules stays hidden.
    """
    if script.is_project:
        return []  # Its node_modules are part of its own folder.
    projects = {layout.root, layout.global_lib, checkout, *layout.local_folders}
    top = Path(checkout or script.folder.partition("/node_modules/")[0])
    holders = {layout.root}
    for folder in (top, *top.parents):
        if str(folder) in projects:
            holders.add(str(folder))
    holders.discard(script.folder)
    if script.is_in_modules:
        holders.add(script.folder)  # The packages nested in a dependency are not its own.
    return sorted(f"{holder}/node_modules" for holder in holders)


def visible_modules(script: Script, project: ProjectFacts) -> tuple[str, ...]:
    """Return the node_modules that a dependency must leave alone: those that exist, and the one within its folder."""
    folders = set(project.module_folders)
    if script.is_in_modules:
        folders.add(f"{script.folder}/node_modules")
    return tuple(sorted(folders))


def _add_throwaways(draft: PlanDraft, layout: Layout) -> None:
    draft.add_throwaway("/tmp")
    draft.add_throwaway(layout.home)
    if layout.project:
        draft.add_throwaway(layout.project)


def _add_packages(draft: PlanDraft, script: Script, project: ProjectFacts) -> None:
    layout = project.layout
    own = own_folder(script, layout)
    for folder in sorted(project.module_folders):
        draft.add(PathRule(folder, "readable", project.on_host(folder)))
    if script.is_project:
        for folder in sorted({*layout.outside_folders, *layout.own_folders}):
            if not is_within(folder, own):
                draft.add(PathRule(folder, "readable", project.on_host(folder)))
    else:
        for manifest in project.own_manifests:
            draft.add_throwaway(os.path.dirname(manifest))
            draft.stand_ins.append(StandIn(manifest, "copy", origin=project.on_host(manifest)))
    draft.add(PathRule(own, "readable" if script.is_probe else "writable", project.on_host(own)))


def _add_decoys(draft: PlanDraft, grants: Grants, places: Places, decoys: Decoys) -> None:
    """Add each decoy that is not granted. Ignored settings are there but empty, as the script may count on them."""
    granted = places.patterns((*grants.read, *grants.write))
    ignored = places.patterns(grants.ignore)
    for name, template in knowledge().decoy_files.items():
        path = places.expand(name)
        if not path or path in granted or not draft.is_throwaway(path):
            continue
        if path not in ignored:
            draft.stand_ins.append(StandIn(path, "decoy", decoys.fill(template).encode()))
        elif name in knowledge().settings_with_tokens:
            draft.stand_ins.append(StandIn(path, "file"))


def _hidden_paths(project: ProjectFacts) -> frozenset[str]:
    hidden = {*project.our_folders, *project.denied_reads, *project.hidden_secrets}
    if project.git:
        hidden.add(project.git.repository.common)  # A grant names its parts, such as `.git/hooks`.
    return frozenset(hidden)


def _may_read_git_config(grants: Grants, denied: DeniedPaths, project: ProjectFacts) -> bool:
    """Whether the script sees all of git's settings, logins included."""
    if project.git is None:
        return False
    config = project.git.repository.config
    return config in denied.places.patterns(grants.read) and not denied.is_unreadable(config)


def _blank_paths(draft: PlanDraft, project: ProjectFacts, *, whole_config: bool) -> frozenset[str]:
    """Return the files that the script can open, but whose real content it does not get."""
    blank = set()
    for path in project.withheld:
        rule = draft.around(path)
        if rule and rule.source == project.on_host(rule.path):
            blank.add(path)
    if project.git and not whole_config and holds_login(project.git.settings):
        blank.add(project.git.repository.config)
    return frozenset(blank)
