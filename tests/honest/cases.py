"""Popular packages with install scripts, and what safeinstall should make of each."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Case:
    """One table of packages.toml, whose header explains the fields."""

    name: str
    smoke: str = ""
    held: list[str] = field(default_factory=list)
    quick: bool = False
    git: bool = False
    also: dict[str, str] = field(default_factory=dict)
    manifest: dict = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)

    @property
    def dependencies(self) -> dict[str, str]:
        package, _, version = self.name.split()[0].rpartition("@")
        return {package: version, **self.also}

    def answers_to(self, name: str) -> bool:
        return self.name == name or self.name.startswith((f"{name}@", f"{name} "))


def load_cases() -> list[Case]:
    tables = tomllib.loads(Path(__file__).with_name("packages.toml").read_text())
    return [Case(name, **fields) for name, fields in tables.items()]
