"""Whether a grant can be added to a policy, without making the next install stop."""

import os
from collections.abc import Callable, Mapping

from safeinstall.dirs import home_dir
from safeinstall.files import is_within
from safeinstall.policy import values
from safeinstall.policy.climbing import problem_with
from safeinstall.policy.findings import Grant
from safeinstall.policy.places import Places
from safeinstall.policy.values import InvalidValue

# The parser of each kind of item that `safeinstall allow` can add.
ITEM_PARSERS: Mapping[str, Callable[[object], str]] = {
    "host": values.host,
    "read": values.path,
    "write": values.writable_path,
    "exec": values.program,
    "env": values.variable,
    "trust": values.trust_check,
    "ignore": values.path,
    "fetch-host": values.host,
    "fetch-source": values.source,
    "manager-code": values.manager_code,
}


def problem_with_grant(grant: Grant, project: str, *, is_projects: bool) -> InvalidValue | None:
    """Return why the grant is of no use in `project`, or None. `is_projects` says that it is for its own scripts."""
    try:
        item = ITEM_PARSERS[grant.kind](grant.value)
    except InvalidValue as error:
        return error
    if grant.kind == "write" and _covers_project(item, project, is_projects=is_projects):
        cause = f"a write grant of {item!r} would cover the whole project."
        return InvalidValue(cause, "Name the files or folders that the script needs.")
    if grant.kind in ("read", "write", "exec"):
        return problem_with(item, project)
    return None


def _covers_project(path: str, project: str, *, is_projects: bool) -> bool:
    project = os.path.realpath(project)
    place = Places(project, os.path.realpath(home_dir())).expand(path)
    if place == project:
        return not is_projects  # Those scripts have the folder anyway. The grant adds the configuration in it.
    return is_within(project, place)
