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
from safeinstall.policy.load import user_policy_path


def answer_guard(options: GlobalOptions, env: Mapping[str, str]) -> int:
    words, question = parse_question(sys.stdin.read())
    try:
        return _answer(question, words, options, env)
    except SafeinstallError as error:
        from safeinstall.cli.outcomes import refuse

        folder = question.folder if isinstance(question, Screen) else ""
        return refuse(words, error, options, folder)


def _answer(question: GuardQuestion, words: tuple[str, ...], options: GlobalOptions, env: Mapping[str, str]) -> int:
    match question:
        case Refuse():
            raise ManagerError(question.cause, question.remedy)
        case AskDistrust():
            policy = policy_at(question.root, options)
            json.dump(not policy.trust_project, sys.stdout)
            return 0
        case AskYoungOnHost():
            from safeinstall.releases.checks import too_young

            policy = policy_at(question.root, options)
            json.dump(too_young(policy, question.name, question.times, ()), sys.stdout)
            return 0
        case Screen():
            json.dump(None, sys.stdout)
            return _screen(question, words, options, env)


def _screen(question: Screen, words: tuple[str, ...], options: GlobalOptions, env: Mapping[str, str]) -> int:
    """Judge by name the packages that are installed already, which may since have been reported or denied."""
    from safeinstall.cli.outcomes import conclude
    from safeinstall.install.outcome import Outcome
    from safeinstall.releases.checks import forbidden

    policy = policy_at(question.root, options)
    packages = manager_for(options, env).installed_in(question.folder)
    if not packages:
        cause = f"No lockfile says what is installed in {question.folder}."
        raise StorageError(cause, "Delete that folder and try again.")
    outcome = Outcome(words, question.folder, profile=policy.profile)
    outcome = replace(outcome, findings=tuple(forbidden(policy, packages)), grants_file=str(user_policy_path()))
    if outcome.findings:
        conclude(outcome, policy, options)
    return outcome.exit_code
