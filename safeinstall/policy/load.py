"""Finding the layers of a policy and merging them."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from safeinstall.dirs import config_dir, shipped, state_dir
from safeinstall.errors import PolicyError
from safeinstall.files import write_atomically
from safeinstall.policy.match import split_selector
from safeinstall.policy.model import Entry, Fetch, Grants, Limits, Policy, Webhook, merged
from safeinstall.policy.schema import PROFILES, Layer, Owner, parse_knowledge, parse_layer, parse_text
from safeinstall.policy.text import decode, error_at, read_bytes
from safeinstall.policy.values import Invalid, nearest

FILE_NAME = "safeinstall.yaml"

_T = TypeVar("_T")
_NO_LOOSER: dict[str, Callable[[Any, Any], bool]] = {
    "cooldown": lambda new, old: new >= old,
    "cooldown_locked": lambda new, old: new in (old, "all"),
    "unknown_age": lambda new, old: new in (old, "hold"),
    "probe_imports": lambda new, old: new or not old,
    "cache_size": lambda new, old: new == old,  # The cache is the user's, shared by all projects.
}


def user_policy_path() -> Path:
    return config_dir() / "policy.yaml"


def owner_of(path: Path) -> Owner:
    return "user" if os.path.abspath(path) == os.path.abspath(user_policy_path()) else "project"


def load_policy(project: Path | None, *, profile: str | None = None, policy_file: Path | None = None) -> Policy:
    """The profile, then the user's policy, then the project's or `policy_file` in its place."""
    if profile is not None and profile not in PROFILES:
        raise PolicyError(f"There is no profile named {profile!r}.", nearest(profile, PROFILES))
    notes: list[str] = []
    user = _usual_layer(user_policy_path(), notes)
    if policy_file is None:
        last = _usual_layer(project / FILE_NAME, notes) if project else Layer()
    elif (given := _read_layer(policy_file, chosen=True)) is None:
        raise PolicyError(f"The policy {policy_file} does not exist.", "Check --policy or SAFEINSTALL_POLICY.")
    else:
        last = given

    name = profile or ("strict" if "strict" in (user.profile, last.profile) else "standard")
    if last.profile not in (None, name):
        notes.append(f"{policy_file or FILE_NAME} asks for the {last.profile} profile, but you chose {name}.")
    # Every other profile says only how it differs from `standard`.
    bases = dict.fromkeys(("standard", name))
    layers = [*(_shipped(base, partial(parse_layer, owner="profile")) for base in bases), user]
    earlier = _combine(layers)
    if policy_file is None and not earlier.settings["trust_project"]:
        last, ignored = _tightening_only(last, earlier)
        if ignored:
            notes.append(
                f"The {name} profile ignores what {FILE_NAME} loosens: {', '.join(ignored)}. "
                f"If you trust that file, pass it with --policy."
            )
    whole = _combine([earlier, last])
    return Policy(
        profile=name,
        **whole.settings,
        limits=Limits(**whole.limits),
        deny=whole.deny,
        fetch=whole.fetch,
        project=whole.project,
        entries=_index(_shipped("packages", parse_knowledge) + whole.packages),
        webhook=_webhook(user.webhook, notes),
        notes=tuple(notes),
    )


def load_profile_data(name: str) -> Any:
    """profiles/NAME.yaml, parsed.

    Importing PyYAML takes 20 ms, so the result is kept as JSON beside the text that it came from.
    That copy decides what scripts may do: it goes in the state folder, not in the cache that CI restores.
    """
    path = shipped("profiles") / f"{name}.yaml"
    if (raw := read_bytes(path)) is None:
        raise PolicyError(f"{path} is missing.", "Reinstall safeinstall.")
    text = decode(path, raw)
    copy = state_dir() / "profiles" / f"{name}.json"
    with contextlib.suppress(OSError, ValueError, TypeError):
        source, data = json.loads(copy.read_bytes())
        if source == text:
            return data

    import yaml

    from safeinstall.policy.document import LOADER

    try:
        data = yaml.load(text, LOADER)
    except yaml.YAMLError as error:
        raise PolicyError(f"{path} is damaged: {error}.", "Reinstall safeinstall.") from error
    with contextlib.suppress(OSError, TypeError):
        encoded = json.dumps([text, data])
        if json.loads(encoded)[1] == data:  # JSON would turn a numeric key into text.
            copy.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(copy, encoded.encode(), mode=0o600)
    return data


def _shipped(name: str, parse: Callable[[object], _T]) -> _T:
    try:
        return parse(load_profile_data(name))
    except Invalid as error:
        where = ".".join(map(str, error.where))
        raise PolicyError(f"profiles/{name}.yaml, at {where}: {error.cause}", error.remedy) from None


def _read_layer(path: Path, *, chosen: bool = False) -> Layer | None:
    data = read_bytes(path, chosen=chosen)
    return None if data is None else parse_text(path, decode(path, data), owner_of(path))


def _usual_layer(path: Path, notes: list[str]) -> Layer:
    refuse_misnamed(path)
    if os.path.lexists(other := path.with_suffix(".yml")):
        notes.append(f"{other} is not read: only {path.name} is.")
    return _read_layer(path) or Layer()


def refuse_misnamed(path: Path) -> None:
    """Going on without a policy that was saved as `.yml` would drop its `deny` lists."""
    other = path.with_suffix(".yml")
    if not os.path.lexists(path) and os.path.lexists(other):
        raise error_at(other, None, "a policy by this name is not read.", f"Rename it to {path.name}.")


def _combine(layers: Sequence[Layer]) -> Layer:
    """A later setting wins; lists only grow."""
    return Layer(
        settings={key: value for layer in layers for key, value in layer.settings.items()},
        limits={key: value for layer in layers for key, value in layer.limits.items()},
        packages=tuple(entry for layer in layers for entry in layer.packages),
        project=merged(*(layer.project for layer in layers)),
        deny=merged(*(layer.deny for layer in layers)),
        fetch=merged(*(layer.fetch for layer in layers)),
    )


def _tightening_only(layer: Layer, earlier: Layer) -> tuple[Layer, list[str]]:
    """The layer without what it loosens, and the keys that were dropped."""
    kept = Layer(
        settings={k: v for k, v in layer.settings.items() if _NO_LOOSER[k](v, earlier.settings[k])},
        limits={k: v for k, v in layer.limits.items() if v <= earlier.limits[k]},
        packages=tuple(replace(entry, grants=Grants(skip=entry.grants.skip)) for entry in layer.packages),
        project=Grants(skip=layer.project.skip),
        deny=layer.deny,
    )
    ignored = [
        *(key for key in layer.settings if key not in kept.settings),
        *(f"limits.{key}" for key in layer.limits if key not in kept.limits),
        *(f"packages.{a.selector}" for a, b in zip(layer.packages, kept.packages, strict=True) if a != b),
        *(["project"] if layer.project != kept.project else []),
        *(["fetch"] if layer.fetch != Fetch() else []),
    ]
    return kept, ignored


def _index(entries: Sequence[Entry]) -> dict[str, tuple[Entry, ...]]:
    index: dict[str, tuple[Entry, ...]] = {}
    for entry in entries:
        name, _ = split_selector(entry.selector)
        index[name] = (*index.get(name, ()), entry)
    return index


def _webhook(settings: Mapping[str, str] | None, notes: list[str]) -> Webhook | None:
    if settings is None:
        return None
    secret = settings.get("secret") or os.environ.get(settings["secret_env"])
    if not secret:
        # A webhook's failure never changes a verdict, so this is no error.
        notes.append(f"The webhook is off, because {settings['secret_env']} is not set.")
        return None
    return Webhook(settings["url"], secret)
