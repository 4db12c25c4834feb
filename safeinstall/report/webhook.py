"""Tells the user's or the machine's endpoint of blocks and touched decoys."""

import hmac
import os
import threading
from typing import Any
from urllib.parse import urlsplit

from safeinstall import __version__
from safeinstall.install.outcome import Outcome
from safeinstall.policy.findings import Finding
from safeinstall.policy.model import Webhook
from safeinstall.report.audit import bounded, timestamp
from safeinstall.report.document import encode, finding_json
from safeinstall.report.terminal import by_severity, warn

SIGNATURE_HEADER = "X-Safeinstall-Signature-256"


def notify(outcome: Outcome, webhook: Webhook, *, timeout: float = 3) -> None:
    """Post one message if there was a block or a decoy was touched. A failure is only a warning."""
    alerts = []
    for finding in by_severity(outcome.findings):
        if finding.action == "block" or _is_decoy(finding):
            alerts.append(_alert(finding))
    if not alerts:
        return
    payload = {
        "schema": 1,
        "time": timestamp(),
        "host": os.uname().nodename,
        "project": outcome.project,
        "verdict": outcome.verdict,
        "alerts": alerts,
    }
    problem = _post_in_time(webhook, encode(bounded(payload)), timeout)
    if problem is not None:
        warn(f"the webhook was not notified: {problem}.")


def _is_decoy(finding: Finding) -> bool:
    return finding.rule.startswith("decoy-")


def _alert(finding: Finding) -> dict[str, Any]:
    """Return what the endpoint is told of one finding. The fields are a released format."""
    entry = finding_json(finding)
    return {
        "rule": entry["rule"],
        "action": entry["action"],
        "package": entry["package"],
        "version": entry["version"],
        "event": entry["event"],
        "chain": entry["chain"],
        "message": entry["message"],
        "decoy": entry["subject"] if _is_decoy(finding) else None,
    }


def _post_in_time(webhook: Webhook, body: bytes, timeout: float) -> str | None:
    """Post from a thread that is given up on after `timeout`, and return what went wrong, if anything.

    A socket's timeout bounds neither a name look-up nor a server that answers a byte at a time.
    """
    problem: str | None = "no answer in time"

    def send() -> None:
        nonlocal problem
        problem = _post(webhook, body, timeout)

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    sender.join(timeout)
    return problem


def _post(webhook: Webhook, body: bytes, timeout: float) -> str | None:
    """Post `body`, and return what went wrong, if anything."""
    from http.client import HTTPException
    from urllib import request

    # With these handlers alone, no redirect is followed and no other scheme is opened.
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler, request.HTTPHandler, request.HTTPSHandler, request.UnknownHandler):
        opener.add_handler(handler())
    try:
        if urlsplit(webhook.url).scheme not in ("http", "https"):
            return "its URL is not HTTP or HTTPS"
        message = request.Request(webhook.url, body, _headers(webhook, body))
        with opener.open(message, timeout=timeout) as response:
            status = response.status
    except (OSError, ValueError, HTTPException) as error:
        return _safe_reason(error)
    if not 200 <= status < 300:
        return f"it answered with status {status}"
    return None


def _headers(webhook: Webhook, body: bytes) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "User-Agent": f"safeinstall/{__version__}"}
    if webhook.secret is not None:
        signature = hmac.new(os.fsencode(webhook.secret), body, "sha256").hexdigest()
        headers[SIGNATURE_HEADER] = f"sha256={signature}"
    return headers


def _safe_reason(error: Exception) -> str:
    """Return the system's words for a failure, or else its kind. Never its own text, which may quote the URL."""
    cause = getattr(error, "reason", error)
    if isinstance(cause, OSError) and cause.strerror:
        return cause.strerror
    return type(error).__name__
