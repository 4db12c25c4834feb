"""Finding the layers of a policy and merging them."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from safeinstall.dirs import MACHINE_POLICY, PROJECT_POLICY, USER_POLICY, config_dir, shipped, state_dir
from safeinstall.errors import PolicyError
from safeinstall.files import write_atomically
from safeinstall.policy.climbing import check_climbing, without_stray_grants
from safeinstall.policy.items import grants_in
from safeinstall.policy.layers import PolicyLayer, combine, dropped_keys, without_loosening
from safeinstall.policy.machine import MachineFloor, floor_of
from safeinstall.policy.match import split_selector
from safeinstall.policy.model import LayerName, Limits, PackageEntry, Policy, PolicyGrant, Webhook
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


def load_policy(
    project: Path | None,
    *,
    profile: str | None = None,
    policy_file: Path | None = None,
    at_ref: PolicyLayer | None = None,
    machine_file: Path = MACHINE_POLICY,
) -> Policy:
    """Return the policy in force: the profile, the machine's file, the user's, then the project's or `policy_file`.

    `at_ref` is that last file as a git ref has it, and stands for the one on disk.
    """
    if profile is not None and profile not in PROFILES:
        raise PolicyError(f"There is no profile named {profile!r}.", suggest_choice(profile, PROFILES))
    notes: list[str] = []
    machine = read_machine_layer(machine_file, notes)
    user = _read_usual_layer(user_policy_path(), notes, owner="user")
    last = at_ref or read_project_layer(project, policy_file, notes)
    if project is not None and policy_file is None and at_ref is None:
        _refuse_stray_paths(last, project)
    last_name: LayerName = "project" if policy_file is None else "chosen"
    last_file = str(policy_file or FILE_NAME)

    floor = _floor_of(machine)
    attempts = {
        "--profile or SAFEINSTALL_PROFILE": list(floor.attempts_in(PolicyLayer(profile=profile), "user")),
        "your own policy": list(floor.attempts_in(user, "user")),
        last_file: list(floor.attempts_in(last, last_name)),
    }
    user = floor.enforced_on(user)
    last = floor.enforced_on(last)

    if profile is None or machine.profile == "strict":
        profile = "strict" if "strict" in (machine.profile, user.profile, last.profile) else "standard"
    if last.profile not in (None, profile):
        notes.append(f"{last_file} asks for the {last.profile} profile, but you chose {profile}.")
    trusted = combine([*_profile_and_machine(profile, machine), user])
    if policy_file is None and not trusted.settings["trust_project"]:
        last = _distrusted(last, trusted, profile, notes)

    whole = combine([trusted, last])
    written: dict[LayerName, PolicyLayer] = {"machine": machine, "user": user, last_name: last}
    if project is not None:
        whole = without_stray_grants(whole, str(project))
        written = {name: without_stray_grants(layer, str(project)) for name, layer in written.items()}
    return Policy(
        profile=profile,
        **whole.settings,
        limits=Limits(**whole.limits),
        deny=whole.deny,
        fetch=whole.fetch,
        project=whole.project,
        entries=_index_by_name(_built_in_entries() + whole.packages),
        written=_index_grants(written),
        webhook=_users_webhook(user.webhook, notes),
        machine_webhook=_machines_webhook(machine.webhook, notes),
        notes=tuple(notes),
        overruled=_overruled(attempts, machine_file),
        closed_checks=floor.closed_checks,
        machine_deny=machine.deny,
        files=_policy_files(machine_file, project, policy_file),
    )


def read_machine_layer(path: Path, notes: list[str]) -> PolicyLayer:
    """Return the machine's layer. It is empty only if there is certainly no such file."""
    if os.path.lexists(path.parent) and not os.path.isdir(path.parent):
        remedy = f"Make it a folder that holds {path.name}, or remove it."
        raise error_at(path.parent, None, "this is not a folder, or a link to one.", remedy)
    return _read_usual_layer(path, notes, owner="machine")


def _floor_of(machine: PolicyLayer) -> MachineFloor:
    if machine == PolicyLayer():
        return MachineFloor(machine)
    strict = _profile_layer("strict") if machine.profile == "strict" else None
    return floor_of(machine, standard=_profile_layer("standard"), strict=strict)


def _profile_and_machine(profile: str, machine: PolicyLayer) -> list[PolicyLayer]:
    """Return the first layers, in order. `strict` says only how it differs from `standard`."""
    standard = _profile_layer("standard")
    if profile == "standard":
        return [standard, machine]
    if machine.profile == profile:
        return [standard, _profile_layer(profile), machine]
    return [standard, machine, _profile_layer(profile)]  # A later layer chose it, and may tighten the machine's.


def _distrusted(layer: PolicyLayer, trusted: PolicyLayer, profile: str, notes: list[str]) -> PolicyLayer:
    """Return the project's layer with only what it tightens."""
    kept = without_loosening(layer, trusted)
    ignored = dropped_keys(layer, kept)
    if ignored:
        notes.append(
            f"The {profile} profile ignores what {FILE_NAME} loosens: {', '.join(ignored)}. "
            f"If you trust that file, pass it with --policy."
        )
    return kept


def _overruled(attempts: Mapping[str, Sequence[str]], machine_file: Path) -> tuple[str, ...]:
    """Return a sentence for each attempt to loosen the machine's policy. They are given by who made them."""
    sentences = []
    for author, its_attempts in attempts.items():
        for attempt in its_attempts:
            sentences.append(f"{machine_file} overrules {author}: {attempt}")
    return tuple(sentences)


def _refuse_stray_paths(layer: PolicyLayer, project: Path) -> None:
    """Raise, with the line, if a path in the project's own file climbs too far."""
    try:
        check_climbing(layer, str(project))
    except InvalidValue as error:
        from safeinstall.policy.document import parse_document

        path = project / FILE_NAME
        document = parse_document(path, decode(path, read_bytes(path) or b""))
        raise error_at(path, document.line_at(error.where), error.cause, error.remedy) from None


def _policy_files(machine_file: Path, project: Path | None, policy_file: Path | None) -> tuple[str, ...]:
    files = [machine_file, user_policy_path()]
    if policy_file is not None:
        files.append(policy_file)
    if project is not None:
        files.append(project / FILE_NAME)
    return tuple(str(file.absolute()) for file in files)


def refuse_misnamed(path: Path) -> None:
    """Raise if the policy was saved as `.yml`. Going on without it would drop its `deny` lists."""
    misnamed = path.with_suffix(".yml")
    if not os.path.lexists(path) and os.path.lexists(misnamed):
        raise misnamed_error(misnamed, path.name)


def misnamed_error(misnamed: Path, right_name: str) -> PolicyError:
    return error_at(misnamed, None, "a policy by this name is not read.", f"Rename it to {right_name}.")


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


def _profile_layer(name: str) -> PolicyLayer:
    with _blaming_profile(name):
        return parse_layer(load_profile_data(name), "profile")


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


def read_project_layer(project: Path | None, policy_file: Path | None, notes: list[str]) -> PolicyLayer:
    """Return the last layer: `policy_file` if one is given, or else the project's own file."""
    if policy_file is not None:
        layer = _read_layer(policy_file, owner_of(policy_file), chosen=True)
        if layer is None:
            raise PolicyError(f"The policy {policy_file} does not exist.", "Check --policy or SAFEINSTALL_POLICY.")
        return layer
    if project is None:
        return PolicyLayer()
    return _read_usual_layer(project / FILE_NAME, notes, owner="project")


def _read_usual_layer(path: Path, notes: list[str], *, owner: LayerOwner) -> PolicyLayer:
    """Return the layer at one of the places where we always look. It is empty if no file is there."""
    refuse_misnamed(path)
    misnamed = path.with_suffix(".yml")
    if os.path.lexists(misnamed):
        notes.append(f"{misnamed} is not read: only {path.name} is.")
    return _read_layer(path, owner) or PolicyLayer()


def _read_layer(path: Path, owner: LayerOwner, *, chosen: bool = False) -> PolicyLayer | None:
    content = read_bytes(path, chosen=chosen)
    if content is None:
        return None
    return parse_text(path, decode(path, content), owner)


def _index_by_name(entries: Sequence[PackageEntry]) -> dict[str, tuple[PackageEntry, ...]]:
    """Group the entries by their selector less its version range."""
    index: dict[str, list[PackageEntry]] = {}
    for entry in entries:
        name, _ = split_selector(entry.selector)
        index.setdefault(name, []).append(entry)
    return {name: tuple(group) for name, group in index.items()}


def _index_grants(layers: Mapping[LayerName, PolicyLayer]) -> dict[str | None, tuple[PolicyGrant, ...]]:
    """Group the layers' grants as `_index_by_name` does their entries."""
    index: dict[str | None, list[PolicyGrant]] = {}
    for layer_name, layer in layers.items():
        for grant in grants_in(layer, layer_name):
            name = None if grant.selector is None else split_selector(grant.selector)[0]
            index.setdefault(name, []).append(grant)
    return {name: tuple(group) for name, group in index.items()}


def _users_webhook(settings: Mapping[str, str] | None, notes: list[str]) -> Webhook | None:
    """Return the webhook with its secret, or None if there is no webhook or its secret is unset."""
    if settings is None:
        return None
    secret = _secret_of(settings)
    if secret is None:
        # A webhook's failure never changes a verdict, so this is no error. The name may be the secret, by mistake.
        notes.append("The webhook is off, because the variable that its `secret_env` names is not set.")
        return None
    return Webhook(settings["url"], secret)


def _machines_webhook(settings: Mapping[str, str] | None, notes: list[str]) -> Webhook | None:
    """Return the machine's webhook, if it has one. Unsetting a variable must not switch it off."""
    if settings is None:
        return None
    secret = _secret_of(settings)
    if secret is None:
        notes.append("The machine's webhook is unsigned, because the variable that its `secret_env` names is not set.")
    return Webhook(settings["url"], secret)


def _secret_of(settings: Mapping[str, str]) -> str | None:
    return settings.get("secret") or os.environ.get(settings["secret_env"]) or None
