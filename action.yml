name: safeinstall
description: Run npm, pnpm or Yarn with its install scripts sandboxed and traced, and keep the result only if it passes policy.
branding:
  icon: shield
  color: green

inputs:
  command:
    description: >-
      The arguments for npm, or else `pnpm` or `yarn` and its arguments. They are split at white space. No shell reads
      them, so quotes have no meaning.
    default: ci
  working-directory:
    description: The project's folder.
    default: .
  profile:
    description: "`standard` or `strict`. By default, the one that the policy names."
    default: ""
  sarif:
    description: Where to write a SARIF report, relative to the working directory.
    default: ""
  key:
    description: A secret that authenticates the script cache and the record of `safeinstall verify` across machines.
    default: ""
  verify:
    description: If `true`, keep a restored node_modules that `safeinstall verify` accepts, and run npm only otherwise.
    default: "false"
  policy-ref:
    description: >-
      Take safeinstall.yaml and safeinstall.lock from this branch, full ref name or commit hash, which is fetched from
      `origin`. On a pull request, set it to the base branch.
    default: ""
  token:
    description: The token with which `policy-ref` is fetched. No other step gets it.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - name: Install system packages
      id: packages
      shell: bash
      run: |
        if [ "$RUNNER_OS" != Linux ]; then
          echo "::error::safeinstall needs a Linux runner."
          exit 69
        fi
        as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
        missing=()
        command -v bwrap >/dev/null || missing+=(bubblewrap)
        # The built-in tracer knows only x86-64.
        if [ "$(uname -m)" != x86_64 ] || [ "${SAFEINSTALL_TRACER:-}" = strace ]; then
          command -v strace >/dev/null || missing+=(strace)
        fi
        python3 -I -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
        if [ "${#missing[@]}" -gt 0 ]; then
          as_root apt-get update -qq
          as_root apt-get install -qq --no-install-recommends "${missing[@]}"
        fi

    - name: Install safeinstall
      id: setup
      shell: bash
      run: |
        # -I keeps the repository's own files, in the current folder, from being imported.
        if ! python3 -I -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
          echo "::error::safeinstall needs Python 3.11 or later. Run actions/setup-python first."
          exit 69
        fi
        home="$RUNNER_TEMP/safeinstall"
        python3 -I -m venv "$home/venv"
        "$home/venv/bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        # Only this one program goes on PATH, so that later steps keep their own Python.
        mkdir -p "$home/bin"
        ln -sf "$home/venv/bin/safeinstall" "$home/bin/safeinstall"
        echo "$home/bin" >>"$GITHUB_PATH"
        echo "cache=${XDG_CACHE_HOME:-$HOME/.cache}/safeinstall" >>"$GITHUB_OUTPUT"

    - name: Let bubblewrap past AppArmor
      id: apparmor
      shell: bash
      working-directory: ${{ runner.temp }}
      run: |
        # Ubuntu 24.04 and later give user namespaces only to programs whose AppArmor profile asks for them.
        if [ "$(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null)" != 1 ]; then exit 0; fi
        # From 25.04 a stock profile lets bwrap start, but withholds capabilities that we need. So ask safeinstall.
        bubblewrap_works() { safeinstall --backend bubblewrap check-sandbox >/dev/null; }
        if bubblewrap_works 2>/dev/null; then exit 0; fi

        # Two profiles for one path would break bwrap for everybody. Ours is for a copy, whose path has no other.
        as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo --non-interactive "$@"; fi; }
        copy=/usr/local/libexec/safeinstall/bwrap # safeinstall looks for it there.
        profile="abi <abi/4.0>, profile safeinstall-bwrap $copy flags=(unconfined) { userns, }"
        if as_root install -D "$(command -v bwrap)" "$copy" && as_root apparmor_parser --replace <<<"$profile"; then
          if bubblewrap_works; then exit 0; fi
        fi
        echo "::warning::AppArmor keeps bubblewrap from working on this runner. safeinstall will try its other backends."

    - name: Fetch the policy's ref
      id: policy
      if: inputs.policy-ref != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_POLICY_REF: ${{ inputs.policy-ref }}
        INPUT_TOKEN: ${{ inputs.token }}
      run: |
        # Only the server's word counts. A tag, or a branch that a pull request has checked out, may have the same name.
        if [[ "$INPUT_POLICY_REF" =~ ^(refs/.+|[0-9a-f]{40}|[0-9a-f]{64})$ ]]; then
          source="$INPUT_POLICY_REF"
        else
          source="refs/heads/${INPUT_POLICY_REF#origin/}"
        fi
        target="refs/safeinstall/${source#refs/}"

        if [ -n "$INPUT_TOKEN" ]; then
          # The empty value drops a header that actions/checkout has left. GitHub refuses a request with two.
          header="http.$GITHUB_SERVER_URL/.extraheader"
          login="$(printf 'x-access-token:%s' "$INPUT_TOKEN" | base64 --wrap=0)"
          export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0="$header" GIT_CONFIG_VALUE_0=""
          export GIT_CONFIG_KEY_1="$header" GIT_CONFIG_VALUE_1="Authorization: Basic $login"
        fi
        export GIT_TERMINAL_PROMPT=0
        # In a container job, the checkout may belong to another user.
        in_checkout() { git -c safe.directory='*' "$@"; }
        options=(--quiet --no-tags --no-recurse-submodules)
        if [ "$(in_checkout rev-parse --is-shallow-repository)" = true ]; then options+=(--depth=1); fi
        if ! in_checkout check-ref-format "$target" || ! in_checkout fetch "${options[@]}" origin "+$source:$target"; then
          echo "::error::policy-ref could not be fetched. Name a branch, a ref such as refs/tags/v1, or a commit's whole hash."
          exit 78
        fi
        # A partial clone fetches a file when it is first read, which safeinstall never lets git do.
        for name in safeinstall.yaml safeinstall.lock; do
          in_checkout cat-file blob "$target:./$name" >/dev/null 2>&1 || true
        done
        echo "ref=$target" >>"$GITHUB_OUTPUT"

    - name: Describe the runner
      id: runner
      shell: bash
      working-directory: /
      run: |
        # A cached script result is good only for the same Node and the same system.
        system="$(. /etc/os-release && echo "$ID${VERSION_ID:-}")"
        echo "toolchain=$system-${ImageVersion:-own}-node-$(node --version)" >>"$GITHUB_OUTPUT"

    - name: Restore downloads and script results
      id: restore
      uses: actions/cache/restore@v4
      with:
        # Only what is checked when it is read: by the key, or by its hash.
        path: |
          ${{ steps.setup.outputs.cache }}/scripts
          ${{ steps.setup.outputs.cache }}/tarballs-v1
          ${{ steps.setup.outputs.cache }}/npm/shared
        # A saved key is this and a digest of the content, so the newest that starts with it is taken.
        key: safeinstall-${{ runner.arch }}-${{ inputs.working-directory }}-${{ steps.runner.outputs.toolchain }}-${{ hashFiles('**/package-lock.json', '**/npm-shrinkwrap.json', '**/pnpm-lock.yaml', '**/yarn.lock', '!**/node_modules/**') }}-
        restore-keys: |
          safeinstall-${{ runner.arch }}-${{ inputs.working-directory }}-${{ steps.runner.outputs.toolchain }}-
          safeinstall-${{ runner.arch }}-${{ inputs.working-directory }}-

    - name: Install
      id: npm
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_SARIF: ${{ inputs.sarif }}
        INPUT_KEY: ${{ inputs.key }}
        INPUT_VERIFY: ${{ inputs.verify }}
        POLICY_REF: ${{ steps.policy.outputs.ref }}
      run: |
        if [ -n "$INPUT_KEY" ]; then export SAFEINSTALL_KEY="$INPUT_KEY"; fi
        unset INPUT_KEY
        options=()
        rejected=false
        if [ -n "$INPUT_PROFILE" ]; then options+=("--profile=$INPUT_PROFILE"); fi
        if [ -n "$POLICY_REF" ]; then options+=("--policy-ref=$POLICY_REF"); fi
        read -r -a arguments <<<"${INPUT_COMMAND//$'\n'/ }"
        manager=npm
        if [[ "${arguments[0]:-}" =~ ^(npm|pnpm|yarn)$ ]]; then
          manager="${arguments[0]}"
          arguments=("${arguments[@]:1}")
        fi
        if [ "$INPUT_VERIFY" = true ] && [ "$manager" != npm ]; then
          echo "::error::verify cannot check a node_modules that $manager has installed. Do not restore one, and leave verify off."
          exit 69
        fi
        if [ "$INPUT_VERIFY" = true ] && [ -e node_modules ]; then
          if safeinstall "${options[@]}" verify; then exit 0; fi
          rejected=true
        fi
        if [ -n "$INPUT_SARIF" ]; then options+=("--sarif=$INPUT_SARIF"); fi
        if [ "$manager" != npm ]; then exec safeinstall "${options[@]}" "$manager" "${arguments[@]:-install}"; fi
        if "$rejected" && [ "${arguments[0]:-ci}" != ci ]; then
          echo "::error::The restored node_modules was rejected, and only npm ci replaces all of it."
          exit 77
        fi
        exec safeinstall "${options[@]}" npm "${arguments[@]:-ci}"

    - name: Name the cache by its content
      id: content
      shell: bash
      env:
        CACHE: ${{ steps.setup.outputs.cache }}
        KEY_PREFIX: ${{ steps.restore.outputs.cache-primary-key }}
        HAS_KEY: ${{ inputs.key != '' }}
      run: |
        # GitHub never replaces what a key holds, so new content needs a new key.
        if [ -z "$KEY_PREFIX" ] || ! cd "$CACHE" 2>/dev/null; then exit 0; fi
        describe() {
          # A download is named by its hash.
          find npm/shared -type f || true
          # Without a shared key, no other runner can use a proof or a script's result.
          if [ "$HAS_KEY" = true ] || [ -n "${SAFEINSTALL_KEY:-}" ]; then
            find tarballs-v1 -type f || true
            find scripts -type f -name entry -exec sha256sum {} + || true
          fi
        }
        content="$(describe 2>/dev/null | sort)"
        if [ -n "$content" ]; then
          echo "key=$KEY_PREFIX$(sha256sum <<<"$content" | cut -c 1-16)" >>"$GITHUB_OUTPUT"
        fi

    - name: Save downloads and script results
      id: save
      if: steps.content.outputs.key != '' && steps.content.outputs.key != steps.restore.outputs.cache-matched-key
      uses: actions/cache/save@v4
      with:
        path: |
          ${{ steps.setup.outputs.cache }}/scripts
          ${{ steps.setup.outputs.cache }}/tarballs-v1
          ${{ steps.setup.outputs.cache }}/npm/shared
        key: ${{ steps.content.outputs.key }}
