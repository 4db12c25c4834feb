"""The plan for the package manager itself.

It sees the stage at the real paths, and reaches only the registries and the sources that the project declares.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from safeinstall.core.access.plan import AccessPlan, PathRule, PlanDraft, StandIn
from safeinstall.core.gateway.access import HostAccess
from safeinstall.core.gateway.service import PROXY_PORT, PROXY_URL
from safeinstall.core.gateway.upstream import Upstream
from safeinstall.core.identity.sources import Registries, Source, endpoint_of, forge_of
from safeinstall.core.layout import is_system
from safeinstall.files import is_within
from safeinstall.policy.model import Policy

JOB_FOLDER = "/run/safeinstall/job"
MIRRORS_FOLDER = "/run/safeinstall/git"


@dataclass(frozen=True)
class ManagerNeeds:
    """What a package manager asks for, beyond the stage."""

    rules: tuple[PathRule, ...]  # Its own installation, its hook and its caches.
    job_files: Mapping[str, bytes]  # By name. They appear read-only in JOB_FOLDER.
    variables: Mapping[str, str]
    broker_port: int
    has_own_path: bool = False  # Its variables have a PATH and a HOME, in place of the system's and the user's.


@dataclass(frozen=True)
class SandboxSystem:
    """The programs that the backend gives every sandbox, by their paths inside."""

    node: str
    python: str
    python_env: Mapping[str, str]  # The variables without which that Python does not start.
    path: str
    shells: tuple[str, ...]  # The files that `sh` and `bash` lead to.


def manager_hosts(
    policy: Policy, registries: Registries, declared: Iterable[Source], upstream: Upstream, further: Iterable[str] = ()
) -> HostAccess:
    """Return the hosts that the manager may reach."""
    places = [source.place for source in declared if source.is_remote]
    places += policy.fetch.sources
    allowed = [*policy.fetch.hosts, *further]
    for place in places:
        forge = forge_of(place)
        host = forge.archive_host if forge else endpoint_of(place)
        if host and host not in allowed:
            allowed.append(host)
    return HostAccess(allow=tuple(allowed), deny=policy.deny.hosts, upstream=upstream, trusted=registries.endpoints())


def plan_for_manager(
    needs: ManagerNeeds,
    *,
    staged: Iterable[PathRule],
    mirrors: str,
    hosts: HostAccess,
    home: str,
    cwd: str,
    system_path: str,
) -> AccessPlan:
    """Return all that the manager may see, change and reach. `mirrors` is the host's folder of git mirrors."""
    draft = PlanDraft()
    for rule in (*staged, *needs.rules):
        draft.add(rule)
    draft.add(PathRule(MIRRORS_FOLDER, "readable", mirrors))
    draft.add(PathRule(JOB_FOLDER, "readable"))
    for name, content in needs.job_files.items():
        draft.stand_ins.append(StandIn(f"{JOB_FOLDER}/{name}", "file", content))
    if not is_system(cwd) and not _is_present(cwd, draft.rules):
        draft.add_throwaway(cwd)
    ours = {"https_proxy": PROXY_URL, "http_proxy": PROXY_URL}
    if not needs.has_own_path:
        ours |= {"HOME": home, "PATH": system_path}
    return AccessPlan(
        home=home,
        rules=draft.rules,
        stand_ins=tuple(draft.stand_ins),
        variables={**needs.variables, **ours},
        hosts=hosts,
        tcp_ports=(PROXY_PORT,),
        broker_port=needs.broker_port,
    )


def _is_present(folder: str, shown: Collection[str]) -> bool:
    """Whether the folder lies in one that is shown, or on the way to one."""
    return any(is_within(folder, path) or is_within(path, folder) for path in shown)
