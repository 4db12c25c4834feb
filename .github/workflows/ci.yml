name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Let an ordinary user's bubblewrap make namespaces
        run: |
          echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' |
            sudo apparmor_parser --replace
      - name: Lint, types and tests
        # As root, which the tests' private container engines need.
        run: sudo env "PATH=$PATH" .ci/run
