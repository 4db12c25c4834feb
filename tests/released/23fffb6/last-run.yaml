home/.local/state/safeinstall/reports:
  mode: '755'
home/.local/state/safeinstall/reports/@PROJECT_HASH_32@.json:
  mode: '600'
  text: |
    {"schema": 1, "safeinstall": "0.1.0", "verdict": "held", "exit_code": 75, "command": ["npm", "install", "nagger"], "project": "@WORLD@/project", "backend": "bubblewrap", "profile": "standard", "npm_version": "11.19.1", "grants_file": "", "npm_exit": 0, "failure_exit": 0, "committed": false, "seconds": 1.4882578399999602, "scripts": [{"package": "nagger", "version": "1.0.0", "source": "registry", "origin": "", "location": "node_modules/nagger", "event": "postinstall", "command": "uname > built; : > ~/.naggerrc", "exit_code": 0, "cached": false, "trace": "@WORLD@/home/.local/state/safeinstall/traces/20261225T155731.772280420Z-26254/002-nagger-postinstall.jsonl", "folder": "@WORLD@/project/node_modules/nagger", "seconds": 0.17777201099988815, "changed": ["node_modules/nagger/built"], "behaviour": {"programs": ["sh", "uname"], "hosts": [], "reads": [], "writes": ["~/.naggerrc"]}}], "skipped": [], "findings": [{"package": "nagger", "version": "1.0.0", "source": "registry", "origin": "", "location": "node_modules/nagger", "rule": "stray-write", "action": "hold", "message": "wrote ~/.naggerrc, outside its own folder", "event": "postinstall", "command": "uname > built; : > ~/.naggerrc", "chain": ["/bin/sh -c 'uname > built; : > ~/.naggerrc'"], "subject": "~/.naggerrc", "remedy": "", "grant": {"kind": "write", "value": "~/.naggerrc"}}]}
home/.local/state/safeinstall/reports/last.json:
  mode: '600'
  text: |
    {"schema": 1, "safeinstall": "0.1.0", "verdict": "held", "exit_code": 75, "command": ["npm", "install", "nagger"], "project": "@WORLD@/project", "backend": "bubblewrap", "profile": "standard", "npm_version": "11.19.1", "grants_file": "", "npm_exit": 0, "failure_exit": 0, "committed": false, "seconds": 1.4882578399999602, "scripts": [{"package": "nagger", "version": "1.0.0", "source": "registry", "origin": "", "location": "node_modules/nagger", "event": "postinstall", "command": "uname > built; : > ~/.naggerrc", "exit_code": 0, "cached": false, "trace": "@WORLD@/home/.local/state/safeinstall/traces/20261225T155731.772280420Z-26254/002-nagger-postinstall.jsonl", "folder": "@WORLD@/project/node_modules/nagger", "seconds": 0.17777201099988815, "changed": ["node_modules/nagger/built"], "behaviour": {"programs": ["sh", "uname"], "hosts": [], "reads": [], "writes": ["~/.naggerrc"]}}], "skipped": [], "findings": [{"package": "nagger", "version": "1.0.0", "source": "registry", "origin": "", "location": "node_modules/nagger", "rule": "stray-write", "action": "hold", "message": "wrote ~/.naggerrc, outside its own folder", "event": "postinstall", "command": "uname > built; : > ~/.naggerrc", "chain": ["/bin/sh -c 'uname > built; : > ~/.naggerrc'"], "subject": "~/.naggerrc", "remedy": "", "grant": {"kind": "write", "value": "~/.naggerrc"}}]}
home/.local/state/safeinstall/traces:
  mode: '700'
home/.local/state/safeinstall/traces/20261225T155731.772280420Z-26254:
  mode: '700'
home/.local/state/safeinstall/traces/20261225T155731.772280420Z-26254/002-nagger-postinstall.jsonl:
  mode: '600'
  text: |
    {"op":"exec","pid":6,"result":"ok","path":"/usr/bin/dash","target":"/bin/sh","args":["/bin/sh","-c","uname > built; : > ~/.naggerrc"],"cwd":"@WORLD@/project/node_modules/nagger"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"/etc/ld.so.preload"}
    {"op":"read","pid":6,"result":"ok","path":"/etc/ld.so.cache"}
    {"op":"read","pid":6,"result":"ok","path":"/usr/lib/x86_64-linux-gnu/libc.so.6","target":"/lib/x86_64-linux-gnu/libc.so.6"}
    {"op":"create","pid":6,"result":"ok","path":"@WORLD@/project/node_modules/nagger/built"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"@WORLD@/project/node_modules/nagger/node_modules/.bin/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"@WORLD@/project/node_modules/node_modules/.bin/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"@WORLD@/project/node_modules/.bin/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"@WORLD@/node_modules/.bin/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"/tmp/node_modules/.bin/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"/node_modules/.bin/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"/usr/lib/node_modules/npm/node_modules/@npmcli/run-script/lib/node-gyp-bin/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"/run/safeinstall/tools/first/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"/usr/local/sbin/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"/usr/local/bin/uname"}
    {"op":"stat","pid":6,"result":"ENOENT","path":"/usr/sbin/uname"}
    {"op":"stat","pid":6,"result":"ok","path":"/usr/bin/uname"}
    {"op":"spawn","pid":7,"result":"ok","parent":6}
    {"op":"exec","pid":7,"result":"ok","path":"/usr/bin/uname","target":"/usr/bin/uname","args":["uname"],"cwd":"@WORLD@/project/node_modules/nagger"}
    {"op":"stat","pid":7,"result":"ENOENT","path":"/etc/ld.so.preload"}
    {"op":"read","pid":7,"result":"ok","path":"/etc/ld.so.cache"}
    {"op":"read","pid":7,"result":"ok","path":"/usr/lib/x86_64-linux-gnu/libc.so.6","target":"/lib/x86_64-linux-gnu/libc.so.6"}
    {"op":"exit","pid":7,"result":"ok"}
    {"op":"create","pid":6,"result":"ok","path":"@WORLD@/home/.naggerrc"}
    {"op":"exit","pid":6,"result":"ok"}
