# Copy to .github/workflows/, and replace OWNER and COMMIT with where you get safeinstall from.
name: test
on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      security-events: write
      actions: read # The upload needs this in a private repository.
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: OWNER/safeinstall@COMMIT
        with:
          command: ci
          sarif: safeinstall.sarif
          # A pull request is judged by the base branch's policy and behaviour lock. On a push this is empty.
          policy-ref: ${{ github.base_ref }}
          # A pull request can change what this job runs, so it gets no key and no cached script results.
          key: ${{ github.event_name == 'push' && secrets.SAFEINSTALL_KEY || '' }}
      - if: ${{ !cancelled() && hashFiles('safeinstall.sarif') != '' }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: safeinstall.sarif
      - run: npm test
