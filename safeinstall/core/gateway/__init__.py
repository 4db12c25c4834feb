"""A sandbox's only way out: a name stub, a relay and an HTTP proxy, which reach allowed hosts and record the rest.

In reading order:

- What is allowed: `access` (names and ports) and `guard` (the addresses behind them).
- What a sandbox talks to: `service`, `server`, then `names`, `relay` and `proxy`.
- How a connection leaves: `dial`, which makes every check, with `upstream` and `connect`.
- What carries the bytes: `links`, `tls` and `messages`.
"""
