"""Whether a release has been public long enough for others to have noticed something wrong with it."""

import time
from typing import Literal, NamedTuple

from safeinstall.policy.findings import Finding, Grant, Package
from safeinstall.releases.history import LAST_TIME

_MINUTE = 60
_HOUR = 60 * _MINUTE
DAY = 24 * _HOUR
_EXEMPTION = Grant("trust", "cooldown")


class Resolved(NamedTuple):
    """A version that the package manager has just chosen."""

    name: str
    version: str
    passed_over: str | None  # The newer one that it would have taken, but for the cooldown.


def deferral(choice: Resolved) -> Finding:
    """Return the warning that a version was passed over."""
    message = f"is still in its cooldown, so {choice.version} was taken instead"
    passed_over = Package(choice.name, choice.passed_over or "")
    return Finding("cooldown-deferred", "warn", message, passed_over, grant=_EXEMPTION)


def check_age(
    package: Package,
    published: float | None,
    *,
    now: float,
    cooldown: float,
    unknown_age: Literal["warn", "hold"],
) -> Finding | None:
    """Return a finding if the release is younger than `cooldown`, or its age is unknown. Times are in seconds."""
    if cooldown <= 0:
        return None
    period = f"the cooldown of {describe_duration(cooldown)}"
    if published is None:
        message = f"has no known publish time, so {period} could not be checked"
        remedy = "The registry gives no publish times, or could not be asked."
        return Finding("unknown-age", unknown_age, message, package, grant=_EXEMPTION, remedy=remedy)

    age = max(now - published, 0)
    if age >= cooldown:
        return None
    ready = _describe_time(published + cooldown)
    message = f"was published {describe_duration(age)} ago, within {period}; it will be old enough at {ready}"
    remedy = "Wait until then, or ask for an older version."
    return Finding("cooldown", "hold", message, package, grant=_EXEMPTION, remedy=remedy)


def describe_duration(seconds: float) -> str:
    """Return a length of time in whole units, rounded down: "24 hours", "3 days"."""
    if seconds >= 2 * DAY:
        return _count_of(seconds // DAY, "day")
    if seconds >= _HOUR:
        return _count_of(seconds // _HOUR, "hour")
    if seconds >= _MINUTE:
        return _count_of(seconds // _MINUTE, "minute")
    return _count_of(seconds // 1, "second")


def _count_of(count: float, unit: str) -> str:
    if count == 1:
        return f"1 {unit}"
    return f"{int(count)} {unit}s"


def _describe_time(epoch_seconds: float) -> str:
    """Return a time to the minute. It is rounded up, so that a release does pass at the minute shown."""
    rounded_up = min(epoch_seconds + 59, LAST_TIME)
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(rounded_up))
