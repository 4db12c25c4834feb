home/.local/state/safeinstall/audit.jsonl:
  mode: '600'
  text: |
    {"format": 1, "number": 1, "previous": "0000000000000000000000000000000000000000000000000000000000000000", "time": "2026-12-25T15:57:28Z", "project": "/tmp/example-app", "command": ["npm", "install", "builder"], "verdict": "pass", "exit_code": 0, "committed": true, "backend": "bubblewrap", "profile": "standard", "script_count": 1, "scripts": [{"package": "builder", "version": "2.0.0", "event": "postinstall", "exit_code": 0, "cached": false}], "finding_count": 0, "findings": []}
    {"format": 1, "number": 2, "previous": "88060f0a1be199d9b90ba408da4bec48ac5e0da7bb5df41544b75b1fb2de2b05", "time": "2026-12-25T15:57:30Z", "project": "/tmp/example-app", "command": ["npm", "install", "caller"], "verdict": "held", "exit_code": 75, "committed": false, "backend": "bubblewrap", "profile": "standard", "script_count": 1, "scripts": [{"package": "caller", "version": "1.0.0", "event": "postinstall", "exit_code": 0, "cached": false}], "finding_count": 1, "findings": [{"package": "caller", "version": "1.0.0", "source": "registry", "origin": "", "location": "node_modules/caller", "rule": "network", "action": "hold", "message": "looked up stats.example", "event": "postinstall", "command": "node -e \"require('dns').lookup('stats.example', () => {})\"", "chain": ["/bin/sh -c \"node -e \"require('dns').lookup('stats.example', () => {})\"\"", "node -e \"require('dns').lookup('stats.example', () => {})\""], "subject": "stats.example", "remedy": "", "grant": {"kind": "host", "value": "stats.example"}}]}
home/.local/state/safeinstall/audit.head:
  mode: '600'
  text: |
    {"format": 1, "entries": 2, "hash": "66086ba891d9320911f790a340645429057933ac37a9719f9de4ca9e95ca1af0", "size": 1501}
