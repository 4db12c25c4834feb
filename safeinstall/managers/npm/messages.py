"""The questions that the hook (js/) asks the broker, each checked for its shape as it is read."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, get_args

from safeinstall.core.identity.naming import Planned
from safeinstall.core.identity.sources import Source, SourceType
from safeinstall.core.identity.tarballs import RegistryRelease, Tarball, TarballAnswer, TarballQuestion
from safeinstall.core.manifest import well_formed
from safeinstall.errors import ManagerError
from safeinstall.managers.fields import Fields, checked
from safeinstall.managers.guard_questions import parse_resolved
from safeinstall.managers.interface import Build, BuildAnswers, BuildQuery
from safeinstall.releases.checks import WantedHistory
from safeinstall.releases.history import history_from_json
from safeinstall.releases.malware import Listing

_SOURCE_TYPES = get_args(SourceType)


class Ready(NamedTuple):
    """Every patch is in place, and npm is about to run its command."""

    workspaces: list[str]


class Complete(NamedTuple):
    """npm is about to change node_modules, so a sketch of it will no longer do."""


class Plan(NamedTuple):
    """These packages are to be in the tree of the folder `tree`. Nothing has been fetched for them yet."""

    tree: str
    packages: list[Planned]
    left_out: list[str]  # The folders that npm does not expect to fill.


class AskYoung(NamedTuple):
    """Which of these versions, with the time that each was published, should be passed over?"""

    name: str
    times: dict[str, float]


class Resolve(NamedTuple):
    """npm is about to read the manifest of a git or URL dependency."""

    source: Source
    name: str


class Unpack(NamedTuple):
    """npm is about to fetch a package that the answer to its plan singled out."""

    folder: str


class ListRefs(NamedTuple):
    url: str
    source: Source


class Clone(NamedTuple):
    url: str
    source: Source
    checkout: str | None


class FetchArchive(NamedTuple):
    """npm is about to download a commit from a forge, in place of cloning it."""

    source: Source
    checkout: str | None


class Pack(NamedTuple):
    """npm is about to copy a local folder as a package."""

    folder: str


class Histories(NamedTuple):
    """What the registries say of the releases that the answer to a Build wanted."""

    tree: str
    round: int
    answers: BuildAnswers


class RunScript(NamedTuple):
    folder: str
    event: str
    command: str
    variables: dict[str, str]


class Reified(NamedTuple):
    """npm has brought the tree in this folder up to date."""

    tree: str


class Undecided(NamedTuple):
    """npm is about to say that `allowScripts` does not cover these packages."""

    packages: list[str]


class StraySpawn(NamedTuple):
    """The hook has stopped npm from starting a program that is no lifecycle script."""

    program: str


class Unwritten(NamedTuple):
    """npm could not write a file, and might have gone on to report success."""

    reason: str


Message = (
    Ready | Plan | AskYoung | Resolve | Unpack | ListRefs | Clone | FetchArchive | Pack | Build | Histories | RunScript
    | Reified | StraySpawn | Unwritten | Complete | Undecided
)  # fmt: skip


def _source(fields: Fields) -> Source:
    kind: Any = fields.get("type", str)
    if kind not in _SOURCE_TYPES:
        raise ValueError("a source is of no known type")
    return Source(kind, fields.get("place", str), fields.get("ref", str))


def _planned(fields: Fields) -> Planned:
    return Planned(
        path=os.path.normpath(fields.get("path", str)),
        name=fields.claim("name"),
        version=fields.claim("version"),
        integrity=fields.get("integrity", str),
        source=fields.one("source", _source) if fields.optional("source", dict) else None,
        wanted=tuple(fields.each("wanted", _source)),
        bundler=fields.optional("bundler", str),
        has_scripts=fields.get("scripts", bool),
        is_pinned_by_a_dependency=fields.get("shrinkwrapped", bool),
        is_patched=fields.get("patched", bool),
        asked_for_by=tuple(fields.texts("askedForBy")) if fields.optional("askedForBy", list) else (),
    )


def _tarball(fields: Fields) -> Tarball:
    return Tarball(
        folder=os.path.normpath(fields.get("folder", str)),
        source=fields.one("source", _source),
        address=fields.optional("address", str),
        registry=fields.optional("registry", str),
        was_downloaded=fields.get("downloaded", bool),
        hashes=frozenset(fields.texts("hashes")),
        nested_files=tuple(fields.texts("nested")),
    )


def _answer(fields: Fields) -> TarballAnswer:
    return TarballAnswer(
        folder=fields.get("folder", str),
        served=frozenset(fields.texts("served")),
        listed=frozenset(fields.texts("listed")),
        listed_address=fields.optional("listedAddress", str),
        is_unlisted=fields.get("isUnlisted", bool),
    )


def _listing(fields: Fields) -> Listing:
    return Listing(
        release=RegistryRelease(fields.get("registry", str), fields.get("name", str), fields.get("version", str)),
        is_answered=fields.get("isAnswered", bool),
        hashes=frozenset(fields.texts("hashes")),
        has_public_marks=fields.get("hasPublicMarks", bool),
    )


def parse_answers(fields: Fields) -> BuildAnswers:
    histories = [history_from_json(history) for history in fields.get("histories", list)]
    return BuildAnswers(histories, fields.each("answers", _answer), fields.each("listings", _listing))


def query_json(query: BuildQuery, wanted: Iterable[WantedHistory]) -> dict[str, object]:
    """Return a query, and the histories that are still wanted for it, as js/sandbox/answers.js takes them."""
    to_list = {release for namesake in query.namesakes for release in (namesake.own, namesake.public)}
    return {
        "wanted": [each._asdict() for each in wanted],
        "questions": [_question_json(question) for question in query.tarballs],
        "toList": [release._asdict() for release in sorted(to_list)],
    }


def _question_json(question: TarballQuestion) -> dict[str, object]:
    return {
        "folder": question.folder,
        "hashes": sorted(question.hashes),
        "address": question.address,
        "addressSettles": question.address_settles,
        "isNeeded": question.is_needed,
        "release": question.release._asdict() if question.release else None,
    }


def _variables(variables: Mapping[str, object]) -> dict[str, str]:
    return {well_formed(name): well_formed(checked(value, str, "a variable")) for name, value in variables.items()}


def parse_message(line: bytes) -> Message:
    """Read one line from the hook. Anything that is not a whole, known message ends the install."""
    try:
        return _parse(Fields(json.loads(line)))
    except (ValueError, RecursionError) as error:
        raise ManagerError(f"npm sent a question that cannot be read: {error}.", "Please report this.") from error


def _parse(fields: Fields) -> Message:
    match fields.get("op", str):
        case "ready":
            return Ready(fields.texts("workspaces"))
        case "complete":
            return Complete()
        case "plan":
            return Plan(fields.get("tree", str), fields.each("nodes", _planned), fields.texts("leftOut"))
        case "young":
            return AskYoung(fields.get("name", str), fields.numbers("times"))
        case "resolve":
            return Resolve(fields.one("source", _source), fields.get("name", str))
        case "unpack":
            return Unpack(fields.get("path", str))
        case "refs":
            return ListRefs(fields.get("url", str), fields.one("source", _source))
        case "clone":
            return Clone(fields.get("url", str), fields.one("source", _source), fields.optional("checkout", str))
        case "archive":
            return FetchArchive(fields.one("source", _source), fields.optional("checkout", str))
        case "pack":
            return Pack(fields.get("path", str))
        case "build":
            return Build(
                tree=fields.get("tree", str),
                unpacked=fields.each("unpacked", _tarball),
                found=fields.each("nodes", _planned),
                resolved=fields.each("picked", parse_resolved),
                building=fields.texts("building"),
                held_back=fields.texts("heldBack"),
            )
        case "releases":
            return Histories(fields.get("tree", str), fields.get("round", int), parse_answers(fields))
        case "script":
            variables = _variables(fields.get("env", dict))
            command = well_formed(fields.get("command", str))
            return RunScript(fields.get("cwd", str), fields.get("event", str), command, variables)
        case "reified":
            return Reified(fields.get("path", str))
        case "undecided":
            return Undecided(fields.texts("packages"))
        case "stray":
            return StraySpawn(fields.get("program", str))
        case "unwritten":
            return Unwritten(fields.get("message", str))
    raise ValueError("it is of no known kind")
