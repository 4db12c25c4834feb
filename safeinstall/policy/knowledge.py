"""The lists in profiles/rules.yaml."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from safeinstall.policy.load import load_profile_data


@dataclass(frozen=True)
class Knowledge:
    """Each field is explained where the profile sets it."""

    credentials: list[str]
    settings_with_tokens: list[str]
    examples: list[str]
    project_secrets: list[str]
    quiet_reads: list[str]
    startup: list[str]
    autorun: list[str]
    hook_folders: list[str]
    husky: list[str]
    scratch: list[str]
    system_folders: list[str]
    control_sockets: list[str]
    metadata_hosts: list[str]
    programs: list[str]
    build_tools: list[str]
    linkers: list[str]
    interpreters: list[str]
    loaders: list[str]
    downloaders: list[str]
    login_programs: list[str]
    prebuilt_fetchers: list[str]
    decoy_files: Mapping[str, str]
    decoy_variables: Mapping[str, str]
    passed_variables: list[str]
    fixed_variables: Mapping[str, str]


@cache
def knowledge() -> Knowledge:
    return Knowledge(**load_profile_data("rules"))


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) if "*" in pattern else name == pattern for pattern in patterns)
