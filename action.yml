name: safeinstall
description: Run npm with its install scripts sandboxed and traced, and keep the result only if it passes policy.
branding:
  icon: shield
  color: green

inputs:
  command:
    description: The arguments for npm, split at white space. No shell reads them, so quotes have no meaning.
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

runs:
  using: composite
  steps:
    - name: Install bubblewrap and strace
      shell: bash
      run: |
        if [ "$RUNNER_OS" != Linux ]; then
          echo "::error::safeinstall needs a Linux runner."
          exit 69
        fi
        as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }
        missing=()
        command -v bwrap >/dev/null || missing+=(bubblewrap)
        command -v strace >/dev/null || missing+=(strace)
        python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
        if [ "${#missing[@]}" -gt 0 ]; then
          as_root apt-get update -qq
          as_root apt-get install -qq --no-install-recommends "${missing[@]}"
        fi

        # Ubuntu 24.04 gives user namespaces only to programs whose AppArmor profile asks for them.
        # Ask for bwrap alone, and leave the restriction on for everything else.
        restriction=/proc/sys/kernel/apparmor_restrict_unprivileged_userns
        if [ "$(cat "$restriction" 2>/dev/null)" = 1 ] && ! bwrap --unshare-all --ro-bind / / true 2>/dev/null; then
          as_root apparmor_parser --replace <<PROFILE
        abi <abi/4.0>,
        include <tunables/global>
        profile safeinstall-bwrap "$(realpath "$(command -v bwrap)")" flags=(unconfined) {
          userns,
        }
        PROFILE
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

    - name: Cache downloads and script results
      uses: actions/cache@v4
      with:
        # Only what is checked when it is read: by the key, or by its hash.
        path: |
          ${{ steps.setup.outputs.cache }}/scripts
          ${{ steps.setup.outputs.cache }}/tarballs-v1
          ${{ steps.setup.outputs.cache }}/npm/shared
        key: safeinstall-${{ runner.arch }}-${{ inputs.working-directory }}-${{ hashFiles('**/package-lock.json', '**/npm-shrinkwrap.json', '!**/node_modules/**') }}
        restore-keys: safeinstall-${{ runner.arch }}-${{ inputs.working-directory }}-

    - name: Run npm
      id: npm
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_SARIF: ${{ inputs.sarif }}
        INPUT_KEY: ${{ inputs.key }}
        INPUT_VERIFY: ${{ inputs.verify }}
      run: |
        if [ -n "$INPUT_KEY" ]; then export SAFEINSTALL_KEY="$INPUT_KEY"; fi
        unset INPUT_KEY
        options=()
        rejected=false
        if [ -n "$INPUT_PROFILE" ]; then options+=("--profile=$INPUT_PROFILE"); fi
        if [ "$INPUT_VERIFY" = true ] && [ -e node_modules ]; then
          if safeinstall "${options[@]}" verify; then exit 0; fi
          rejected=true
        fi
        if [ -n "$INPUT_SARIF" ]; then options+=("--sarif=$INPUT_SARIF"); fi
        read -r -a arguments <<<"${INPUT_COMMAND//$'\n'/ }"
        if [ "${arguments[0]:-}" = npm ]; then arguments=("${arguments[@]:1}"); fi
        if "$rejected" && [ "${arguments[0]:-ci}" != ci ]; then
          echo "::error::The restored node_modules was rejected, and only npm ci replaces all of it."
          exit 77
        fi
        exec safeinstall "${options[@]}" npm "${arguments[@]:-ci}"
