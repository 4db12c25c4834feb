"""Whether a release has been public long enough for others to have noticed something wrong with it."""

import time
from typing import Literal

from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.releases.history import LAST_TIME

DAY = 86_400
_GRANT = Grant("trust", "cooldown")


def check_age(
    package: Package,
    published: float | None,
    *,
    now: float,
    cooldown: float,
    unknown_age: Literal["warn", "hold"],
) -> Finding | None:
    if cooldown <= 0:
        return None
    period = f"the cooldown of {describe_duration(cooldown)}"
    if published is None:
        message = f"has no known publish time, so {period} could not be checked"
        remedy = "The registry gives no publish times, or could not be asked."
        return Finding("unknown-age", unknown_age, message, package, grant=_GRANT, remedy=remedy)
    if now - published >= cooldown:
        return None
    age = describe_duration(max(now - published, 0))
    # Rounded up, so that it does pass at the minute shown.
    ready = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(min(published + cooldown + 59, LAST_TIME)))
    message = f"was published {age} ago, within {period}; it will be old enough at {ready}"
    remedy = "Wait until then, or ask for an older version."
    return Finding("cooldown", "hold", message, package, grant=_GRANT, remedy=remedy)


def describe_duration(seconds: float) -> str:
    """In whole units, rounded down: "24 hours", "3 days"."""
    units = (("day", DAY, 2), ("hour", 3600, 1), ("minute", 60, 1))
    unit, size = next(((unit, size) for unit, size, least in units if seconds >= least * size), ("second", 1))
    count = int(seconds // size)
    return f"{count} {unit}{'' if count == 1 else 's'}"
