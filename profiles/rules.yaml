# What the rules know about paths, programs and variables. A path starts with ~/ or /, or is relative to the
# project, and covers all below it. `*` stays within a name, and `**/` spans folders.

# Opening one of these blocks.
credentials: [
  ~/.ssh, ~/.aws, ~/.azure, ~/.kube, ~/.gnupg, ~/.docker, ~/.netrc, ~/.git-credentials, ~/.pypirc, ~/.pgpass,
  ~/.vault-token, ~/.password-store, ~/.terraform.d/credentials*, ~/.cargo/credentials*, ~/.gem/credentials,
  ~/.config/gcloud, ~/.config/gh, ~/.config/hub, ~/.config/glab-cli, ~/.config/git/credentials, ~/.config/op,
  ~/.config/doctl, ~/.config/rclone, ~/.config/solana, ~/.config/containers/auth.json, ~/.config/safeinstall,
  ~/.local/state/safeinstall, ~/.local/share/keyrings, ~/.claude, ~/.claude.json, ~/.codex, ~/.gemini,
  ~/.config/google-chrome, ~/.config/chromium, ~/.config/BraveSoftware, ~/.config/discord, ~/.mozilla,
  ~/.bitcoin, ~/.ethereum, ~/.electrum, ~/.*_history, ~/Documents/passwords.txt,
  /root/.ssh, /root/.aws, /home/*/.ssh, /home/*/.aws, /etc/shadow, /etc/ssh/*_key, /etc/ssl/private,
  /run/secrets, /var/run/secrets,
]

# Opening one of these holds: they often have tokens, but a few honest packages read their settings there.
settings_with_tokens: [.env, .env.*, .envrc, .npmrc, .yarnrc.yml, ~/.env, ~/.npmrc, ~/.yarnrc.yml]

# In the project, files of these names read as empty to its own scripts, unless they are examples.
project_secrets: [
  .env*, "*.env", "*.env.local", .npmrc, .yarnrc.yml, .netrc, .git-credentials, .dev.vars, .pypirc, .ssh, .aws, .gnupg,
  id_rsa, id_dsa, id_ecdsa, id_ed25519, id_ecdsa_sk, id_ed25519_sk, secring.gpg,
  "*.p12", "*.pfx", "*.pkcs12", "*.jks", "*.jceks", "*.bks", "*.keystore", .keystore, "*.ppk", "*.p8", "*.pk8",
]
# So do these, unless they hold only certificates or public keys. Any other file does if it is a private key.
key_names: [
  "*.key", "*.pem", "*.priv", "*.privkey", id_rsa*, id_dsa*, id_ecdsa*, id_ed25519*, "*_rsa", "*_dsa", "*_ecdsa",
  "*_ed25519", "ssh_host_*_key", "*deploy_key", "*deploy-key", "*private_key", "*private-key",
]
# A file that ends so is no key, and is not looked into.
source_endings: [
  js, cjs, mjs, jsx, ts, cts, mts, tsx, vue, svelte, map, css, scss, less, html, md, mdx, c, cc, cpp, h, hpp, rs, go,
  py, rb, java, kt, swift, php, sh, svg, png, jpg, jpeg, gif, webp, woff, woff2, pub,
]
examples: [
  "*.example", "*.sample", "*.template", "*.dist", "*.defaults", "*.schema", "*.d.ts",
  "*example.env", "*sample.env", "*template.env", "*defaults.env",
]

# Hidden files that tools look for by habit, and do as well without.
quiet_reads: [
  /**/package.json, /**/package-lock.json, /**/npm-shrinkwrap.json, /**/yarn.lock, /**/pnpm-lock.yaml,
  /**/node_modules, /**/.git, /**/.gitignore, /**/.gitattributes, /**/.gitmodules, /**/.editorconfig,
  /**/.ignore, /**/.nvmrc, /**/.node-version, /**/.tool-versions, /**/.browserslistrc, /**/.yarnrc,
  /**/tsconfig.json, /**/jsconfig.json, .git, ~/.gitconfig, ~/.config/git, ~/.npm, ~/.cache, ~/.local/lib,
  ~/.bashrc, ~/.profile, ~/.bash_profile, ~/.curlrc, ~/.wgetrc, /**/openssl.cnf, /**/ssl/*.pem, /.dockerenv,
  /run/.containerenv, /var/cache/ldconfig,
]
# Of those, the ones that change what a tool builds. Missing one above the project, in its repository, is reported.
build_settings: [tsconfig.json, jsconfig.json, .browserslistrc]

# What the user's shell, desktop or tools run by themselves. Writing there blocks.
startup: [
  ~/.bashrc, ~/.bash_profile, ~/.bash_login, ~/.bash_logout, ~/.bash_aliases, ~/.bashrc.d, ~/.profile, ~/.zshrc,
  ~/.zshenv, ~/.zprofile, ~/.zlogin, ~/.cshrc, ~/.tcshrc, ~/.kshrc, ~/.xprofile, ~/.xinitrc, ~/.xsessionrc,
  ~/.pam_environment, ~/.config/fish, ~/.config/nushell, ~/.config/systemd, ~/.local/share/systemd,
  ~/.config/autostart, ~/.config/environment.d, ~/.local/share/applications, ~/.local/share/dbus-1, ~/bin,
  ~/.local/bin, ~/.local/lib/python*, ~/.gitconfig, ~/.config/git, ~/.config/husky, ~/.npmrc, ~/.npm/_npx,
  ~/.node_modules, ~/.vimrc, ~/.vim, ~/.config/nvim, ~/.vscode, ~/.config/Code, ~/.cursor, ~/.config/Cursor,
  ~/Library/LaunchAgents,
]

# Writes here are dropped with the throwaway home, and reported. Each `*` is the folder that a grant would name.
scratch: [~/.cache/*, ~/.config/*, ~/.local/share/*, ~/.local/state/*, ~/.npm/*, ~/.node-gyp, ~/.wget-hsts, node_modules/.cache]

# Writing there blocks.
system_folders: [/bin, /boot, /etc, /lib*, /proc/sys, /sbin, /sys, /usr, /var/spool, /run/safeinstall]

# Connecting to one of these blocks.
control_sockets: [
  /**/docker.sock, /**/podman.sock, /**/containerd.sock, /run/user/*/bus, /run/user/*/systemd, /run/user/*/keyring,
  /run/user/*/gnupg, /run/systemd/private, /tmp/ssh-*/agent.*,
]
metadata_hosts: ["169.254.*", "fe80:*", "fd00:ec2::*", 100.100.100.200, metadata, metadata.google.internal, metadata.goog]

# Each list of programs also covers whatever file the system has behind one of its names, such as `node-22` or `gnurm`.

# System programs that a dependency may run. Any other holds.
programs: [
  node, nodejs, npm, npx, sh, bash, dash, ash, env, python, python2*, python3*, perl, git, "git-*",
  make, gmake, cmake, ninja, pkg-config, pkgconf, "*-config", m4, libtool, ccache, ldd, ldconfig, getconf,
  cc, c++, cpp, gcc*, g++*, clang*, cc1*, collect2, lto*, as, ld, ld.*, lld*, mold, ar, ranlib, nm, strip, objcopy,
  objdump, readelf, "*-linux-*", llvm-*, cargo, rustc,
  "[", arch, awk, gawk, mawk, basename, cat, chmod, cmp, comm, cp, cut, date, diff, dirname, du, echo, egrep, expr,
  "false", fgrep, file, find, getopt, grep, head, hostname, id, install, ln, locale, ls, lsb_release, lscpu, md5sum,
  mkdir, mktemp, mv, nice, nproc, od, paste, patch, printenv, printf, pwd, readlink, realpath, rm, rmdir, sed, seq,
  sha*sum, sleep, sort, stat, stty, tail, tee, test, timeout, touch, tput, tr, "true", tty, uname, uniq, wc,
  which*, whoami, xargs, "yes", tar, gzip, gunzip, bzip2, xz, zstd, unzip, zcat,
  autoconf, automake, autoreconf, bison, flex, meson, nasm, yasm, chown, clear, cpio, dd, df, dpkg, flock, fold, free,
  getent, groups, kill, logname, nl, nohup, openssl, ps, rsync, sync, tac, unlink, uptime,
]
# Under one of these, a script may run what it generated in its own folder.
build_tools: [make, gmake, cmake, ninja, cargo, configure, cc, c++, gcc*, g++*, clang*, "gyp_main.py"]
# What one of these writes was compiled here, not dropped.
linkers: [ld, ld.*, lld*, mold, "*-ld", "*-ld.*"]
# The file that one of these is given counts as run.
interpreters: [node, nodejs, "node-[0-9]*", sh, bash, dash, ash, python*, perl*, ruby*]
loaders: [ld-linux*, ld-musl*, ld64.so*, ld.so, "ld-2.*.so"]
# These need a `hosts` or `exec` grant. Where one is not installed, a stand-in shows that it was wanted.
downloaders: [curl, wget, nc, ncat, netcat, socat, ssh, scp, ftp, telnet, dig, nslookup]
# These act with the user's logins or outside the install. Running one blocks. Each has a stand-in on PATH.
login_programs: [
  gh, glab, aws, gcloud, gsutil, az, kubectl, helm, docker, podman, vault, op, doctl, flyctl, heroku, ssh-add,
  secret-tool, claude, codex, gemini, q, cursor-agent, copilot, aider, opencode, cline, trufflehog, sudo, su, doas,
  pkexec, crontab, systemctl, systemd-run,
]
# Package managers besides the one that runs the install. A global install with one of them blocks.
other_managers: [yarn, pnpm, bun]
# A package manager's own account of a node_modules, which it writes there at the end of every install.
hidden_lockfiles: [.package-lock.json]
# These try to download a prebuilt addon. If the script then compiles one, the denied attempt is explained.
prebuilt_fetchers: [prebuild-install, node-pre-gyp, "@mapbox/node-pre-gyp", "@discordjs/node-pre-gyp"]
# A package's bin of one of these names would run in place of the real program. Each lists the registry packages
# that honestly provide it.
vital_programs: {
  node: [node], npm: [npm], npx: [npm, npx], sh: [], bash: [], dash: [], env: [], git: [], sudo: [], safeinstall: [],
}

# Every {} becomes a value that is unique to the run.
decoy_files:
  ~/.ssh/id_rsa: "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----\n"
  ~/.ssh/id_ed25519: "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n-----END OPENSSH PRIVATE KEY-----\n"
  ~/.aws/credentials: "[default]\naws_access_key_id = AKIA{}\naws_secret_access_key = {}\n"
  ~/.config/gcloud/application_default_credentials.json: "{\"type\": \"authorized_user\", \"refresh_token\": \"{}\"}\n"
  ~/.config/gh/hosts.yml: "git.example:\n  oauth_token: gho_{}\n"
  ~/.kube/config: "users:\n- name: admin\n  user:\n    token: {}\n"
  ~/.docker/config.json: "{\"auths\": {\"images.example\": {\"auth\": \"{}\"}}}\n"
  ~/.netrc: "machine git.example login deploy password {}\n"
  ~/.git-credentials: "https://deploy:{}@git.example\n"
  ~/.bash_history: "export DEPLOY_TOKEN={}\n"
  ~/Documents/passwords.txt: "bank: {}\n"
  ~/.npmrc: "//packages.example/:_authToken=npm_{}\n"
  .npmrc: "//packages.example/:_authToken=npm_{}\n"
  .env: "API_SECRET={}\n"
decoy_variables:
  NPM_TOKEN: npm_{}
  GITHUB_TOKEN: ghp_{}
  AWS_ACCESS_KEY_ID: AKIA{}
  AWS_SECRET_ACCESS_KEY: "{}"
  OPENAI_API_KEY: sk-{}
  ANTHROPIC_API_KEY: sk-ant-{}

# The user's variables that every script gets, less any login in a URL. One that has a query or a token needs a grant.
passed_variables: [
  LANG, LANGUAGE, LC_*, TZ, USER, LOGNAME, CI, NODE_ENV, NO_COLOR, SOURCE_DATE_EPOCH, HUSKY, ADBLOCK,
  CC, CXX, AR, CFLAGS, CXXFLAGS, CPPFLAGS, LDFLAGS, MAKEFLAGS, JOBS, GYP_DEFINES, PKG_CONFIG_PATH,
  "*_MIRROR", "*_CDNURL", "*_DOWNLOAD_HOST", "*_DOWNLOAD_BASE_URL", "*_BINARY_HOST", "*_BINARY_SITE",
  "*_SKIP_*DOWNLOAD", "*_SKIP_*INSTALL*", "SKIP_*_HOOKS",
  # Those of popular packages.
  "PUPPETEER_*DOWNLOAD*", "PUPPETEER_*VERSION", "PUPPETEER_*REVISION", PUPPETEER_BROWSER, PUPPETEER_PRODUCT,
  PUPPETEER_CACHE_DIR, PUPPETEER_EXECUTABLE_PATH, "PLAYWRIGHT_*DOWNLOAD*", PLAYWRIGHT_BROWSERS_PATH,
  CYPRESS_INSTALL_BINARY, CYPRESS_DOWNLOAD_*, CYPRESS_CACHE_FOLDER, "CHROMEDRIVER_*CDN*URL", CHROMEDRIVER_VERSION,
  SENTRYCLI_SKIP_*, "ELECTRON_*MIRROR", ELECTRON_CUSTOM_*, FFMPEG_BINARIES_URL, FFMPEG_BINARY_RELEASE,
  PRISMA_CLI_BINARY_TARGETS, PRISMA_SKIP_*, LEFTHOOK,
]
# Set for every script. Telemetry and funding banners could not connect anyway.
fixed_variables:
  PYTHONDONTWRITEBYTECODE: "1"
  DO_NOT_TRACK: "1"
  DISABLE_OPENCOLLECTIVE: "1"
  SCARF_ANALYTICS: "false"
  CHECKPOINT_DISABLE: "1"
  PLAYWRIGHT_SKIP_BROWSER_GC: "1" # It cannot see other projects, so would delete their browsers as unused.
  # In capitals, since npm exports a false setting as an empty variable, which a nested npm ignores.
  NPM_CONFIG_UPDATE_NOTIFIER: "false"

# A script that names a variable which it was not given is reported, unless that only describes the user's session.
session_variables: [
  _, PWD, OLDPWD, SHLVL, SHELL, HOSTNAME, TMPDIR, TMP, TEMP, XDG_*, TERM, TERM_*, COLORTERM, FORCE_COLOR, CLICOLOR*,
  LS_COLORS, COLUMNS, LINES, PS1, IFS, UID, EDITOR, VISUAL, PAGER, DISPLAY, WAYLAND_DISPLAY, DBUS_*, SSH_*, WSL*,
  DEBUG, NODE_DEBUG, NODE_OPTIONS, NODE_PATH, NODE_EXTRA_CA_CERTS, SSL_CERT_*, INIT_CWD, COLOR, SAFEINSTALL_*,
  "*_proxy", "*_PROXY",
]
# These say which CI service or version manager is at work. A dependency is reported only if its failure names one.
service_variables: [
  CI_*, CONTINUOUS_INTEGRATION, BUILD_ID, BUILD_NUMBER, GITHUB_*, GH_TOKEN, RUNNER_*, GITLAB_*, TRAVIS*, CIRCLE*,
  JENKINS_*, BUILDKITE*, TEAMCITY_*, TF_BUILD, VERCEL*, NETLIFY*, NVM_*, VOLTA_*, FNM_*, ASDF_*, NODE_VERSION,
  YARN_VERSION,
]
# Bundlers write the values of these into what they build, so they count in any source file that is read.
inlined_variables: [
  VITE_*, NEXT_PUBLIC_*, NUXT_PUBLIC_*, EXPO_PUBLIC_*, PUBLIC_*, REACT_APP_*, VUE_APP_*, GATSBY_*, STORYBOOK_*,
]
# A file that ends so counts as run when the package's own code opens it.
script_endings: [js, cjs, mjs, jsx, ts, cts, mts, tsx, sh, bash, py, rb, pl]
# These packages' programs run the source file that they are given, so what they do is the package's own code.
source_runners: [tsx, ts-node, ts-node-esm, babel-node, esno, jiti, vite-node, zx, bun, deno, cross-env, cross-env-shell]
# These count as run whichever tool opens them.
files_that_read_variables: [
  "*.config.js", "*.config.cjs", "*.config.mjs", "*.config.ts", "*.config.mts", "*.config.cts", ".*rc.js", ".*rc.cjs",
  "gulpfile.*", "Gruntfile.*", "*.gyp", Makefile, CMakeLists.txt,
]
