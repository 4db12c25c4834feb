"""Finding the layers of a policy and merging them."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from safeinstall.dirs import PROJECT_POLICY, USER_POLICY, config_dir, shipped, state_dir
from safeinstall.errors import PolicyError
from safeinstall.files import write_atomically
from safeinstall.policy.climbing import check_climbing, without_stray_grants
from safeinstall.policy.layers import PolicyLayer, combine, dropped_keys, without_loosening
from safeinstall.policy.match import split_selector
from safeinstall.policy.model import Limits, PackageEntry, Policy, Webhook
from safeinstall.policy.schema import PROFILES, LayerOwner, parse_knowledge, parse_layer, parse_text
from safeinstall.policy.text import decode, error_at, read_bytes
from safeinstall.policy.values import InvalidValue, suggest_choice

FILE_NAME = PROJECT_POLICY


def user_policy_path() -> Path:
    return config_dir() / USER_POLICY


def owner_of(path: Path) -> LayerOwner:
    """Return whose policy the file is. Any but the user's own counts as a project's."""
    if os.path.abspath(path) == os.path.abspath(user_policy_path()):
        return "user"
    return "project"


def load_policy(project: Path | None, *, profile: str | None = None, policy_file: Path | None = None) -> Policy:
    """Return the policy in force: the profile, then the user's file, then the project's or `policy_file`."""
    if profile is not None and profile not in PROFILES:
        raise PolicyError(f"There is no profile named {profile!r}.", suggest_choice(profile, PROFILES))
    notes: list[str] = []
    user_layer = _read_usual_layer(user_policy_path(), notes)
    project_layer = _read_project_layer(project, policy_file, notes)

    if profile is None:
        profile = "strict" if "strict" in (user_layer.profile, project_layer.profile) else "standard"
    if project_layer.profile not in (None, profile):
        file_name = policy_file or FILE_NAME
        notes.append(f"{file_name} asks for the {project_layer.profile} profile, but you chose {profile}.")

    trusted = combine([*_profile_layers(profile), user_layer])
    if policy_file is None and not trusted.settings["trust_project"]:
        kept = without_loosening(project_layer, trusted)
        ignored = dropped_keys(project_layer, kept)
        if ignored:
            notes.append(
                f"The {profile} profile ignores what {FILE_NAME} loosens: {', '.join(ignored)}. "
                f"If you trust that file, pass it with --policy."
            )
        project_layer = kept

    whole = combine([trusted, project_layer])
    if project is not None:
        if policy_file is None:
            _refuse_stray_paths(project_layer, project)
        whole = without_stray_grants(whole, str(project))
    entries = _index_by_name(_built_in_entries() + whole.packages)
    webhook = _resolve_webhook(user_layer.webhook, notes)
    return Policy(
        profile=profile,
        **whole.settings,
        limits=Limits(**whole.limits),
        deny=whole.deny,
        fetch=whole.fetch,
        project=whole.project,
        entries=entries,
        webhook=webhook,
        notes=tuple(notes),
        files=_policy_files(project, policy_file),
    )


def _refuse_stray_paths(layer: PolicyLayer, project: Path) -> None:
    """Raise, with the line, if a path in the project's own file climbs too far."""
    try:
        check_climbing(layer, str(project))
    except InvalidValue as error:
        from safeinstall.policy.document import parse_document

        path = project / FILE_NAME
        document = parse_document(path, decode(path, read_bytes(path) or b""))
        raise error_at(path, document.line_at(error.where), error.cause, error.remedy) from None


def _policy_files(project: Path | None, policy_file: Path | None) -> tuple[str, ...]:
    files = [user_policy_path()]
    if policy_file is not None:
        files.append(policy_file)
    if project is not None:
        files.append(project / FILE_NAME)
    return tuple(str(file.absolute()) for file in files)


def refuse_misnamed(path: Path) -> None:
    """Raise if the policy was saved as `.yml`. Going on without it would drop its `deny` lists."""
    misnamed = path.with_suffix(".yml")
    if not os.path.lexists(path) and os.path.lexists(misnamed):
        raise error_at(misnamed, None, "a policy by this name is not read.", f"Rename it to {path.name}.")


def load_profile_data(name: str) -> Any:
    """Return the content of profiles/NAME.yaml.

    Importing PyYAML takes 20 ms, so the result is kept as JSON beside the text that it came from.
    That copy decides what scripts may do: it goes in the state folder, not in the cache that CI restores.
    """
    path = shipped("profiles") / f"{name}.yaml"
    content = read_bytes(path)
    if content is None:
        raise PolicyError(f"{path} is missing.", "Reinstall safeinstall.")
    text = decode(path, content)

    copy = state_dir() / "profiles" / f"{name}.json"
    with contextlib.suppress(OSError, ValueError, TypeError):
        copied_text, data = json.loads(copy.read_bytes())
        if copied_text == text:
            return data
    data = _parse_profile(path, text)
    _save_profile_copy(copy, text, data)
    return data


def _parse_profile(path: Path, text: str) -> Any:
    import yaml

    from safeinstall.policy.document import LOADER

    try:
        return yaml.load(text, LOADER)
    except yaml.YAMLError as error:
        raise PolicyError(f"{path} is damaged: {error}.", "Reinstall safeinstall.") from error


def _save_profile_copy(copy: Path, text: str, data: object) -> None:
    """Keep a profile's text and data as JSON, if JSON can carry them. Failing only costs time."""
    with contextlib.suppress(OSError, TypeError):
        encoded = json.dumps([text, data])
        if json.loads(encoded) == [text, data]:  # JSON would turn a numeric key into text.
            state_dir().mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(copy, encoded.encode(), mode=0o600)


def _profile_layers(profile: str) -> list[PolicyLayer]:
    """Return the layers of a profile. Every other profile says only how it differs from `standard`."""
    names = ["standard"]
    if profile != "standard":
        names.append(profile)
    layers = []
    for name in names:
        with _blaming_profile(name):
            layers.append(parse_layer(load_profile_data(name), "profile"))
    return layers


def _built_in_entries() -> tuple[PackageEntry, ...]:
    with _blaming_profile("packages"):
        return parse_knowledge(load_profile_data("packages"))


@contextlib.contextmanager
def _blaming_profile(name: str) -> Iterator[None]:
    """Turn a bad value into an error that names profiles/NAME.yaml and the place in it."""
    try:
        yield
    except InvalidValue as error:
        where = ".".join(map(str, error.where))
        raise PolicyError(f"profiles/{name}.yaml, at {where}: {error.cause}", error.remedy) from None


def _read_project_layer(project: Path | None, policy_file: Path | None, notes: list[str]) -> PolicyLayer:
    """Return the last layer: `policy_file` if one is given, or else the project's own file."""
    if policy_file is not None:
        layer = _read_layer(policy_file, chosen=True)
        if layer is None:
            raise PolicyError(f"The policy {policy_file} does not exist.", "Check --policy or SAFEINSTALL_POLICY.")
        return layer
    if project is None:
        return PolicyLayer()
    return _read_usual_layer(project / FILE_NAME, notes)


def _read_usual_layer(path: Path, notes: list[str]) -> PolicyLayer:
    """Return the layer at one of the places where we always look. It is empty if no file is there."""
    refuse_misnamed(path)
    misnamed = path.with_suffix(".yml")
    if os.path.lexists(misnamed):
        notes.append(f"{misnamed} is not read: only {path.name} is.")
    return _read_layer(path) or PolicyLayer()


def _read_layer(path: Path, *, chosen: bool = False) -> PolicyLayer | None:
    content = read_bytes(path, chosen=chosen)
    if content is None:
        return None
    return parse_text(path, decode(path, content), owner_of(path))


def _index_by_name(entries: Sequence[PackageEntry]) -> dict[str, tuple[PackageEntry, ...]]:
    """Group the entries by their selector less its version range."""
    index: dict[str, list[PackageEntry]] = {}
    for entry in entries:
        name, _ = split_selector(entry.selector)
        index.setdefault(name, []).append(entry)
    return {name: tuple(group) for name, group in index.items()}


def _resolve_webhook(settings: Mapping[str, str] | None, notes: list[str]) -> Webhook | None:
    """Return the webhook with its secret, or None if there is no webhook or its secret is unset."""
    if settings is None:
        return None
    secret = settings.get("secret") or os.environ.get(settings["secret_env"])
    if not secret:
        # A webhook's failure never changes a verdict, so this is no error. The name may be the secret, by mistake.
        notes.append("The webhook is off, because the variable that its `secret_env` names is not set.")
        return None
    return Webhook(settings["url"], secret)
