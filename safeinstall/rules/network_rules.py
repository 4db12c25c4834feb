"""Rules about look-ups and connections."""

from safeinstall.policy.findings import Finding, grant_for
from safeinstall.policy.knowledge import knowledge, matches
from safeinstall.policy.match import host_denied, host_matches, spell_host
from safeinstall.rules.facts import ScriptFacts

_LOCAL_ADDRESSES = ("127.*", "::1", "0.0.0.0", "::")
_LOCALHOST_SPELLINGS = ("localhost", "127.0.0.1", "::1")


def plain_host(host: str) -> str:
    """Return the host in its one spelling. Every address of this machine becomes `localhost`."""
    host = host.lower().removeprefix("::ffff:").rstrip(".")
    is_name = host[-1:].isalpha()  # Such as 127.example.
    if not is_name and matches(host, _LOCAL_ADDRESSES):
        return "localhost"
    return host


def is_granted(facts: ScriptFacts, host: str, port: int | None) -> bool:
    """Whether the script has a grant for a host, as `plain_host` spells it."""
    if host == "localhost":
        return any(host_matches(facts.grants.hosts, spelling, port) for spelling in _LOCALHOST_SPELLINGS)
    return host_matches(facts.grants.hosts, host, port)


def check_host(facts: ScriptFacts, host: str, port: int | None) -> Finding | None:
    """Judge a connection, or with no port a look-up.

    One without a grant holds and does not block: offline, a malicious downloader looks just like an honest one.
    """
    wanted = spell_host(host, port)
    did = _describe_attempt(wanted, port)
    if facts.has_decoy(host.replace(".", "")):
        return Finding("decoy-leak", "block", f"{did}, which spells out a made-up secret", subject=wanted)
    if host_denied(facts.deny.hosts, host, port):
        return Finding("denied", "block", f"{did}, which the policy denies", subject=wanted)
    if is_granted(facts, host, port):
        return None
    if matches(host, knowledge().metadata_hosts):
        return Finding("metadata-service", "block", f"{did}, a cloud's metadata service", subject=wanted)
    if facts.grants.offline:
        return Finding("network", "warn", f"{did}, and was kept offline", subject=wanted)
    return Finding("network", "hold", did, subject=wanted, grant=grant_for("host", wanted))


def _describe_attempt(wanted: str, port: int | None) -> str:
    if port is not None:
        return f"tried to connect to {wanted}"
    if not wanted:
        return "looked up a malformed name"
    return f"looked up {wanted}"


def check_socket(facts: ScriptFacts, path: str) -> Finding | None:
    """Judge a connection to a unix socket."""
    if path in facts.control_sockets:
        return Finding("control-socket", "block", f"tried to connect to {path}", subject=path)
    if _is_harmless_socket(facts, path):
        return None
    is_real = path in facts.readable and path not in facts.writable  # A read grant shows the folder, not a copy.
    if not is_real and (facts.area(path) in ("tmp", "home") or facts.grants.offline):
        return None
    return Finding("network", "hold", f"tried to connect to the socket {path}", subject=path)


def _is_harmless_socket(facts: ScriptFacts, path: str) -> bool:
    if path.startswith("@"):
        return True  # An abstract socket is the sandbox's own.
    if "/nscd/" in path or "/systemd/userdb/" in path:
        return True  # The C library asks the name cache first.
    return path == "/dev/log" or facts.area(path) == "own"


def forbidden_address(host: str, port: int) -> Finding:
    """Return the finding for a granted name that the gateway refused because of where it leads."""
    wanted = spell_host(host, port)
    return Finding(
        "network",
        "hold",
        f"tried to connect to {wanted}, which is granted but leads to a local or link-local address",
        subject=wanted,
        remedy="If that is intended, grant `localhost` or the address itself, and point the package at it.",
    )
