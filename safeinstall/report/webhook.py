"""Tells the user's own endpoint of blocks and touched decoys."""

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
_FIELDS = ("rule", "action", "package", "version", "event", "chain", "message")


def notify(outcome: Outcome, webhook: Webhook, *, timeout: float = 3) -> None:
    alerts = [_alert(f) for f in by_severity(outcome.findings) if f.action == "block" or _is_decoy(f)]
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
    body = encode(bounded(payload))
    problems: list[str] = []
    # A socket's timeout bounds neither a name look-up nor a server that answers a byte at a time.
    sender = threading.Thread(target=lambda: problems.append(_post(webhook, body, timeout)), daemon=True)
    sender.start()
    sender.join(timeout)
    if problem := problems[0] if problems else "no answer in time":
        warn(f"the webhook was not notified: {problem}.")


def _is_decoy(finding: Finding) -> bool:
    return finding.rule.startswith("decoy-")


def _alert(finding: Finding) -> dict[str, Any]:
    entry = finding_json(finding)
    return {name: entry[name] for name in _FIELDS} | {"decoy": entry["subject"] if _is_decoy(finding) else None}


def _post(webhook: Webhook, body: bytes, timeout: float) -> str:
    """What went wrong, if anything. Never an exception's own text, which may quote the URL."""
    from http.client import HTTPException
    from urllib import request

    # With these handlers alone, no redirect is followed and no other scheme is opened.
    opener = request.OpenerDirector()
    for handler in (request.ProxyHandler, request.HTTPHandler, request.HTTPSHandler, request.UnknownHandler):
        opener.add_handler(handler())
    try:
        if urlsplit(webhook.url).scheme not in ("http", "https"):
            return "its URL is not HTTP or HTTPS"
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"safeinstall/{__version__}",
            SIGNATURE_HEADER: "sha256=" + hmac.new(os.fsencode(webhook.secret), body, "sha256").hexdigest(),
        }
        with opener.open(request.Request(webhook.url, body, headers), timeout=timeout) as response:
            return "" if 200 <= response.status < 300 else f"it answered with status {response.status}"
    except (OSError, ValueError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        return (isinstance(cause, OSError) and cause.strerror) or type(error).__name__
