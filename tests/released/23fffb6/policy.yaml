project/safeinstall.yaml:
  mode: '644'
  text: |
    version: 1
    packages:
      "cacher@1":
        write: ["~/.cache/cacher"]
      caller:
        hosts: [downloads.example]
        env: [CALLER_MIRROR]
        offline: true
home/.config/safeinstall/policy.yaml:
  mode: '600'
  text: |
    version: 1
    packages:
      nagger:
        skip: true
