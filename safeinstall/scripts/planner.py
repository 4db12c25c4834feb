"""Getting one script ready: its access plan, and what the rules and the review are told about it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from safeinstall.core.access.facts import ProjectFacts
from safeinstall.core.access.grants import grants_in_force
from safeinstall.core.access.hidden_secrets import HiddenSecrets
from safeinstall.core.access.plan import AccessPlan
from safeinstall.core.access.script import own_folder, plan_for_script, visible_modules
from safeinstall.core.access.survey import Survey
from safeinstall.core.access.toolchain import Toolchain
from safeinstall.core.decoys import Decoys
from safeinstall.core.delivery.destinations import Destinations
from safeinstall.core.delivery.script_changes import ScriptReview
from safeinstall.core.identity.index import PackageIndex
from safeinstall.core.identity.vacancies import is_vacant
from safeinstall.core.layout import Layout
from safeinstall.core.manifest import bins_of, table
from safeinstall.core.redactor import Redactor
from safeinstall.core.script import Script
from safeinstall.core.stage.staging import Staging
from safeinstall.files import is_within
from safeinstall.policy.model import Grants, Policy
from safeinstall.rules.facts import ScriptFacts
from safeinstall.rules.nested import ManagerHabits
from safeinstall.scripts.kept_back import HiddenFolders, OwnSources, withheld_from


@dataclass(frozen=True)
class PreparedScript:
    """A script with all that is settled before it starts."""

    script: Script
    argv: tuple[str, ...]
    grants: Grants
    project: ProjectFacts
    plan: AccessPlan
    facts: ScriptFacts  # For the rules.
    review: ScriptReview  # For the files that it leaves.


class Planner:
    """Surveys the stage, and returns a script's access plan and facts. An install has one, and one set of decoys."""

    def __init__(
        self,
        *,
        layout: Layout,
        policy: Policy,
        packages: PackageIndex,
        staging: Staging,
        toolchain: Toolchain,
        redactor: Redactor,
        habits: ManagerHabits,
        destinations: Destinations,
    ) -> None:
        self._layout = layout
        self._policy = policy
        self._packages = packages
        self._toolchain = toolchain
        self._redactor = redactor
        self._habits = habits
        self._destinations = destinations
        self._survey = Survey(layout, staging, policy.deny, habits.name)
        self._decoys = Decoys()
        self._staging = staging

    def plan(self, script: Script, git_changes: Mapping[str, list[str]]) -> PreparedScript:
        """Look at the stage, which must have the script's sources, and draw up its plan."""
        deny = self._policy.deny
        checkout = self._packages.checkout_of(script.folder)
        grants = grants_in_force(script, self._policy.grants_for(script.package), self._layout)
        project = self._survey.facts_for(script, grants, checkout=checkout, git_changes=git_changes)
        hidden_secrets = HiddenSecrets(project, grants, self._staging.protected).find(
            self._toolchain.tool_paths(grants)
        )
        project = replace(project, hidden_secrets=hidden_secrets)
        plan = plan_for_script(
            script,
            grants=grants,
            deny=deny,
            project=project,
            machine=self._toolchain.facts_for(grants, self._policy.limits),
            decoys=self._decoys,
            redactor=self._redactor,
        )
        return PreparedScript(
            script=script,
            argv=(os.path.join(script.folder, self._toolchain.shell), "-c", script.command),
            grants=grants,
            project=project,
            plan=plan,
            facts=self._facts_for_rules(script, grants, project, plan),
            review=ScriptReview(script, grants, deny, plan, project, self._decoys, self._destinations),
        )

    def _facts_for_rules(self, script: Script, grants: Grants, project: ProjectFacts, plan: AccessPlan) -> ScriptFacts:
        manifest = project.manifest
        sources = OwnSources(script, self._staging.locate if script.is_project else project.on_host)
        hidden = HiddenFolders(self._staging.protected.without_grants)
        return ScriptFacts(
            package=script.package,
            event=script.event,
            command=script.command,
            folder=own_folder(script, self._layout),
            places=replace(self._layout.places, modules=visible_modules(script, project)),
            toolchain=(*self._toolchain.folders, *self._toolchain.tool_paths(grants)),
            grants=self._toolchain.with_tool_programs(grants),
            hidden_secrets=project.hidden_secrets,
            deny=self._policy.deny,
            dependencies=frozenset({*table(manifest, "dependencies"), *table(manifest, "optionalDependencies")}),
            bins=bins_of(manifest),
            owner=self._packages.owner,
            is_hidden=partial(self._is_hidden, script),
            system_names=self._toolchain.program_names,
            missed_program=self._toolchain.missed_program,
            hidden_package=partial(self._hidden_package, script, project),
            is_vacant=partial(is_vacant, asker=script.folder, packages=self._packages, on_host=project.on_host),
            is_blanked=lambda path: plan.access_to(path) == "blank",
            has_decoy=self._decoys.in_text,
            manager=self._habits,
            withheld_variables=withheld_from(script, plan, self._policy.deny, self._toolchain.settings, self._redactor),
            is_projects_command=sources.is_projects_command(),
            source_text=sources.text_of,
            manifest_commands=sources.commands_in,
            secret_folder=partial(hidden.secret_folder_around, withheld=project.withheld),
            exists=os.path.exists,
            is_harmless=hidden.is_harmless,
            harmless_entries=hidden.harmless_entries,
        )

    def _hidden_package(self, script: Script, project: ProjectFacts, path: str) -> str | None:
        """Return the folder of the package that the script would have found at `path`, were all shown to it."""
        if script.visible is None or "/node_modules/" not in path:
            return None
        on_host = project.on_host(path)
        if not os.path.lexists(on_host):
            return None
        folder = self._packages.folder_of(os.path.realpath(on_host).removeprefix(project.stage_prefix))
        if folder is None or "/node_modules/" not in folder or folder in script.visible.folders:
            return None
        return folder

    def _is_hidden(self, script: Script, path: str) -> bool:
        """Whether the user has a file at this path, which the script did not find."""
        if script.is_project and is_within(path, own_folder(script, self._layout)):
            return False  # The project's own scripts see the stage, where a missing file is one that a script removed.
        if os.path.isfile(path):
            return True
        # Tools ask after their own dot folders by habit, and make them if need be.
        names = self._layout.places.short(path).split("/")
        is_dotted = any(name.startswith(".") and name != ".." for name in names)
        return os.path.isdir(path) and not is_dotted
