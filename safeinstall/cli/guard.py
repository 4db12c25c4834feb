"""`safeinstall --ask`: the policy's answers for a package manager that resolves a program on the host.

The question is JSON on stdin, and the answer JSON on stdout. The manager ends unless we exit with 0.
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import replace

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import policy_at
from safeinstall.cli.trust import manager_for
from safeinstall.errors import ManagerError, SafeinstallError, StorageError
from safeinstall.managers.guard_questions import (
    AskDistrust,
    AskYoungOnHost,
    GuardQuestion,
    Refuse,
    Screen,
    parse_question,
)
from safeinstall.policy.findings import Package
from safeinstall.policy.load import user_policy_path


def answer_guard(options: GlobalOptions, env: Mapping[str, str]) -> int:
    words, question = parse_question(sys.stdin.read())
    try:
        return _answer(question, words, options, env)
    except SafeinstallError as error:
        from safeinstall.cli.outcomes import refuse

        folder = question.folder if isinstance(question, Screen) else None
        return refuse(words, error, options, folder or "")


def _answer(question: GuardQuestion, words: tuple[str, ...], options: GlobalOptions, env: Mapping[str, str]) -> int:
    match question:
        case Refuse():
            raise ManagerError(question.cause, question.remedy)
        case AskDistrust():
            policy = policy_at(question.root, options)
            json.dump(not policy.trust_project, sys.stdout)
            return 0
        case AskYoungOnHost():
            return _tell_choices(question, options)
        case Screen():
            return _screen(question, words, options, env)


def _tell_choices(question: AskYoungOnHost, options: GlobalOptions) -> int:
    from safeinstall.releases.checks import choices
    from safeinstall.releases.installed import installed_releases

    def present() -> frozenset[tuple[str, str]]:
        return installed_releases(question.folder) | installed_releases(question.root)

    policy = policy_at(question.root, options)
    json.dump(choices(policy, question.name, question.times, present)._asdict(), sys.stdout)
    return 0


def _screen(question: Screen, words: tuple[str, ...], options: GlobalOptions, env: Mapping[str, str]) -> int:
    """Judge by name the packages that are installed already, which may since have been reported or denied.

    Whether an advisory is about one of them takes more than its name, so that is left to an install through the gate.
    """
    from safeinstall.cli.outcomes import conclude
    from safeinstall.install.grant_use import GrantUse
    from safeinstall.install.in_force import machine_warnings
    from safeinstall.install.outcome import Outcome
    from safeinstall.install.workable import without_closed_exemption
    from safeinstall.releases.checks import denied
    from safeinstall.releases.cooldown import deferral
    from safeinstall.releases.malware import known_malware

    policy = policy_at(question.root, options)
    packages = _installed_in(question.folder, options, env) if question.folder else []
    blocks = denied(policy, packages)
    needs_gate = not blocks and bool(known_malware(policy, packages))
    json.dump({"needs_gate": needs_gate}, sys.stdout)
    deferrals = [without_closed_exemption(deferral(choice), policy) for choice in question.picked]
    findings = (*blocks, *deferrals, *machine_warnings(policy))
    grant_use = GrantUse(policy)
    grant_use.note_exemptions(packages, ["advisories"])
    grants = grant_use.used()
    if needs_gate or not (findings or grants):
        return 0
    outcome = Outcome(words, question.folder or question.root, profile=policy.profile, policy_ref=policy.ref)
    outcome = replace(outcome, findings=findings, grants=grants, grants_file=str(user_policy_path()))
    conclude(outcome, policy, options, silent=question.is_silent)
    return outcome.exit_code


def _installed_in(folder: str, options: GlobalOptions, env: Mapping[str, str]) -> list[Package]:
    packages = manager_for(options, env).installed_in(folder)
    if not packages:
        raise StorageError(f"No lockfile says what is installed in {folder}.", "Delete that folder and try again.")
    return packages
