"""The questions that a package manager's guard on the host asks, each checked for its shape as it is read."""

import json
from typing import NamedTuple

from safeinstall.errors import ManagerError
from safeinstall.managers.fields import Fields
from safeinstall.releases.cooldown import Resolved


class Refuse(NamedTuple):
    """The guard has stopped something, and wants that reported."""

    cause: str
    remedy: str


class AskDistrust(NamedTuple):
    """Are the settings of the project in `root` to be distrusted?"""

    root: str


class AskYoungOnHost(NamedTuple):
    """Which versions of a package, published at these times, are too young for the project in `root`?"""

    root: str
    name: str
    times: dict[str, float]
    folder: str  # Where the program that it belongs to would be installed, and may have been before.


class Screen(NamedTuple):
    """May a program that is installed already run for the project in `root`?"""

    root: str
    folder: str | None  # Where it was installed to be run once. None if it is the project's own.
    picked: list[Resolved]  # The choices that the cooldown has changed.
    is_silent: bool


GuardQuestion = Refuse | AskDistrust | AskYoungOnHost | Screen


def parse_question(text: str) -> tuple[tuple[str, str], GuardQuestion]:
    """Return the manager and its command, to name in a report, and the question."""
    try:
        fields = Fields(json.loads(text))
        words = (fields.get("manager", str), fields.get("command", str))
        return words, _parse(fields)
    except (ValueError, RecursionError) as error:
        raise ManagerError(f"The guard sent a question that cannot be read: {error}.", "Please report this.") from error


def _parse(fields: Fields) -> GuardQuestion:
    match fields.get("op", str):
        case "refuse":
            return Refuse(fields.get("cause", str), fields.get("remedy", str))
        case "distrust":
            return AskDistrust(fields.get("root", str))
        case "young":
            times = fields.numbers("times")
            return AskYoungOnHost(fields.get("root", str), fields.get("name", str), times, fields.get("folder", str))
        case "screen":
            folder = fields.get("folder", str) or None
            picked = fields.each("picked", parse_resolved)
            return Screen(fields.get("root", str), folder, picked, fields.get("silent", bool))
    raise ValueError("it is of no known kind")


def parse_resolved(fields: Fields) -> Resolved:
    return Resolved(fields.claim("name"), fields.claim("version"), fields.optional("passedOver", str))
