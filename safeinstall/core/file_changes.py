"""What one sandbox changed. A backend reports it, and the review judges it."""

from dataclasses import dataclass, field


@dataclass
class FileChanges:
    """Each changed path as the sandbox saw it, with where it is on the host. That may lie behind a link by now."""

    kept: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)  # In throwaway folders.
    now_links: list[str] = field(default_factory=list)  # Granted paths that were replaced by links.
