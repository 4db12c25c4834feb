# The default profile. docs/policy.md explains each key.
version: 1
trust_project: true
cooldown: 24h
cooldown_locked: scripts
unknown_age: warn
probe_imports: false
cache_size: 2GB

limits:
  time: 20m
  linger: 5s
  processes: 2048
  memory: 4GB
  disk: 10GB
  output: 32MB
  events: 3000000

fetch:
  # Where well-known registries send npm for a tarball. Only npm may go there, never a script.
  # Storage in which anyone can rent a name does not belong on this list.
  hosts:
    - pkg-npm.githubusercontent.com # GitHub Packages
    - "*.vsblob.vsassets.io" # Azure Artifacts
    - cdn.npmmirror.com # npmmirror
    - dl.cloudsmith.io # Cloudsmith
