"""The lists in profiles/rules.yaml."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache

from safeinstall.policy.load import load_profile_data


@dataclass(frozen=True)
class Knowledge:
    """What is known in advance of paths, programs and variables. The profile explains each field."""

    credentials: list[str]
    settings_with_tokens: list[str]
    examples: list[str]
    project_secrets: list[str]
    key_names: list[str]
    source_endings: list[str]
    quiet_reads: list[str]
    build_settings: list[str]
    startup: list[str]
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
    other_managers: list[str]
    hidden_lockfiles: list[str]
    prebuilt_fetchers: list[str]
    vital_programs: Mapping[str, list[str]]
    decoy_files: Mapping[str, str]
    decoy_variables: Mapping[str, str]
    passed_variables: list[str]
    fixed_variables: Mapping[str, str]
    session_variables: list[str]
    service_variables: list[str]
    inlined_variables: list[str]
    script_endings: list[str]
    source_runners: list[str]
    files_that_read_variables: list[str]


@cache
def knowledge() -> Knowledge:
    """Return the lists, which are read on first use."""
    return Knowledge(**load_profile_data("rules"))


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether `name` fits one of the patterns. One without a `*` is literal, so that `[` can name a program."""
    for pattern in patterns:
        if "*" in pattern:
            if fnmatchcase(name, pattern):
                return True
        elif name == pattern:
            return True
    return False
