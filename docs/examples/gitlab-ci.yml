# Set SAFEINSTALL_SOURCE to where you get safeinstall from, such as git+https://git.example/safeinstall@COMMIT.
# Make SAFEINSTALL_KEY a protected, masked variable, so that unprotected branches don't get it.
# An ordinary Docker or Kubernetes runner will do, with no privilege: safeinstall takes the landlock backend there.
test:
  image: node:22-bookworm
  cache:
    key:
      files: [package-lock.json]
    paths: [node_modules]
  before_script:
    - apt-get update -qq
    - apt-get install -qq --no-install-recommends libseccomp2 python3-venv
    - python3 -I -m venv /opt/safeinstall
    - /opt/safeinstall/bin/pip install --quiet "$SAFEINSTALL_SOURCE"
    - ln -s /opt/safeinstall/bin/safeinstall /usr/local/bin/safeinstall
  script:
    - safeinstall verify || safeinstall --report safeinstall.json npm ci
    - unset SAFEINSTALL_KEY
    - npm test
  artifacts:
    when: always
    paths: [safeinstall.json]
