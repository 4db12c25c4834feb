# For a repository that you don't trust. Whatever is not set here is as in standard.yaml.
version: 1
trust_project: false
cooldown_locked: all
unknown_age: hold
probe_imports: true
