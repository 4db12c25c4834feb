"""`safeinstall --ask`: the policy's answers for a package manager that resolves a program on the host.

The question is JSON on stdin, and the answer JSON on stdout. The manager ends unless we exit with 0.
"""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from safeinstall.cli.options import GlobalOptions
from safeinstall.cli.policies import policy_at
from safeinstall.errors import ManagerError, SafeinstallError, StorageError
from safeinstall.managers.known import open_manager
from safeinstall.policy.load import user_policy_path


@dataclass(frozen=True)
class GuardQuestion:
    """`op` says which of the later fields are set."""

    op: str  # `refuse`, `distrust`, `young` or `screen`.
    manager: str
    command: str
    root: str = ""  # The project, whose policy applies.
    cause: str = ""  # For `refuse`: what the guard has stopped.
    remedy: str = ""
    name: str = ""  # For `young`: a package, and when each of its versions was published.
    times: Mapping[str, float] = field(default_factory=dict)
    folder: str = ""  # For `screen`: where a program was installed earlier.


def answer_guard(options: GlobalOptions, env: Mapping[str, str]) -> int:
    question = GuardQuestion(**json.load(sys.stdin))
    try:
        return _answer(question, options, env)
    except SafeinstallError as error:
        from safeinstall.cli.outcomes import refuse

        return refuse((question.manager, question.command), error, options, question.folder)


def _answer(question: GuardQuestion, options: GlobalOptions, env: Mapping[str, str]) -> int:
    if question.op == "distrust":
        json.dump(not policy_at(question.root, options).trust_project, sys.stdout)
        return 0
    if question.op == "young":
        from safeinstall.releases.checks import too_young

        json.dump(too_young(policy_at(question.root, options), question.name, question.times, ()), sys.stdout)
        return 0
    if question.op == "screen":
        json.dump(None, sys.stdout)
        return _screen(question, options, env)
    raise ManagerError(question.cause, question.remedy)


def _screen(question: GuardQuestion, options: GlobalOptions, env: Mapping[str, str]) -> int:
    """Judge by name the packages that are installed already, which may since have been reported or denied."""
    from safeinstall.cli.outcomes import conclude
    from safeinstall.install.outcome import Outcome
    from safeinstall.releases.checks import forbidden

    policy = policy_at(question.root, options)
    packages = open_manager(env).installed_in(question.folder)
    if not packages:
        cause = f"No lockfile says what is installed in {question.folder}."
        raise StorageError(cause, "Delete that folder and try again.")
    outcome = Outcome((question.manager, question.command), question.folder, profile=policy.profile)
    outcome = replace(outcome, findings=tuple(forbidden(policy, packages)), grants_file=str(user_policy_path()))
    if outcome.findings:
        conclude(outcome, policy, options)
    return outcome.exit_code
