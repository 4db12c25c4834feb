"""Where npm's own files are in its sandbox.

Under nvm and its kin npm is one of the global packages, and a project may have it in node_modules. Its real path then
lies in the stage, which is empty when npm starts and which the install may change. So it runs from another path.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from safeinstall.core.layout import Layout
from safeinstall.files import is_within
from safeinstall.managers.npm.locate import Npm

_ASIDE = "/run/safeinstall/manager/node_modules/npm"


@dataclass(frozen=True)
class OwnFiles:
    """npm's folder on the host, and the path at which its sandbox shows that, read-only."""

    real: str
    shown: str

    @property
    def cli(self) -> str:
        return f"{self.shown}/bin/npm-cli.js"

    def with_real_paths(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that npm offers a script, whose sandbox has npm at its real path."""
        return {name: value.replace(f"{self.shown}/", f"{self.real}/") for name, value in variables.items()}


def own_files(npm: Npm, layout: Layout) -> OwnFiles:
    is_staged = any(is_within(npm.root, f"{folder}/node_modules") for folder in layout.install_folders)
    return OwnFiles(npm.root, _ASIDE if is_staged else npm.root)
