"""Rules about look-ups and connections."""

from safeinstall.policy.findings import Finding, grant_for
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.match import host_denied, host_matches, spell_host
from safeinstall.rules.facts import ScriptFacts

_LOCAL = ("127.*", "::1", "0.0.0.0", "::")


def plain_host(host: str) -> str:
    host = host.lower().removeprefix("::ffff:").rstrip(".")
    return "localhost" if matches(host, _LOCAL) and not host[-1:].isalpha() else host


def is_granted(scene: ScriptFacts, host: str, port: int | None) -> bool:
    spellings = (host, "127.0.0.1", "::1") if host == "localhost" else (host,)
    return any(host_matches(scene.grants.hosts, each, port) for each in spellings)


def check_host(scene: ScriptFacts, host: str, port: int | None) -> Finding | None:
    """With no port it was a look-up. Offline, a malicious downloader looks just like an honest one."""
    wanted = spell_host(host, port)
    did = f"looked up {wanted or 'a malformed name'}" if port is None else f"tried to connect to {wanted}"
    if scene.has_decoy(host.replace(".", "")):
        return Finding("decoy-leak", "block", f"{did}, which spells out a made-up secret", subject=wanted)
    if host_denied(scene.deny.hosts, host, port):
        return Finding("denied", "block", f"{did}, which the policy denies", subject=wanted)
    if is_granted(scene, host, port):
        return None
    if matches(host, knowledge().metadata_hosts):
        return Finding("metadata-service", "block", f"{did}, a cloud's metadata service", subject=wanted)
    if scene.grants.offline:
        return Finding("network", "warn", f"{did}, and was kept offline", subject=wanted)
    return Finding("network", "hold", did, subject=wanted, grant=grant_for("host", wanted))


def check_socket(scene: ScriptFacts, path: str) -> Finding | None:
    if path in scene.paths["control_sockets"]:
        return Finding("control-socket", "block", f"tried to connect to {path}", subject=path)
    # The C library asks the name cache first. An abstract socket is the sandbox's own.
    harmless = path.startswith("@") or "/nscd/" in path or "/systemd/userdb/" in path or path == "/dev/log"
    if harmless or scene.area(path) in ("own", "tmp", "home") or scene.grants.offline:
        return None
    return Finding("network", "hold", f"tried to connect to the socket {path}", subject=path)


def forbidden_address(host: str, port: int) -> Finding:
    wanted = spell_host(host, port)
    return Finding(
        "network",
        "hold",
        f"tried to connect to {wanted}, which is granted but leads to a local or link-local address",
        subject=wanted,
        remedy="If that is intended, grant `localhost` or the address itself, and point the package at it.",
    )
