# What the review knows about the names of files in a project. A name counts at any depth outside node_modules, or only
# at the top if it starts with a slash. `*` stays within a name. Where two fit, a grant names the earlier one.

# Editors, agents, CI and package managers run or obey these, and all below them. Changing one needs a grant, even in
# build output. A dependency that tries without one is blocked.
autorun: [
  # CI
  .github/workflows, .github/actions, .gitlab-ci.yml, .circleci, .buildkite, /.travis.yml, azure-pipelines.yml,
  bitbucket-pipelines.yml, Jenkinsfile, .forgejo, .gitea, .drone.yml, .woodpecker, .woodpecker.y*ml, .cirrus.yml,
  .semaphore, .teamcity, .tekton,
  # Editors and development containers
  .devcontainer, .devcontainer.json, .vscode, "*.code-workspace", .idea, .zed, .fleet, .helix, .nvim.lua, .nvimrc,
  .exrc, .dir-locals.el, .gitpod.yml, .replit,
  # Agents
  .claude, CLAUDE.md, CLAUDE.local.md, AGENTS.md, AGENTS.override.md, AGENT.md, GEMINI.md, QWEN.md, WARP.md, CRUSH.md,
  .agents, .cursor, .cursorrules, .windsurf, .windsurfrules, .clinerules, .codex, .gemini, .kiro, .continue, .roo,
  .roomodes, .junie, .amazonq, .qwen, .trae, .augment, .kilocode, .goosehints, .aider.conf.yml, .mcp.json, .opencode,
  opencode.json, opencode.jsonc, .github/copilot-instructions.md, .github/instructions, .github/prompts,
  .github/agents, .github/skills, .github/hooks,
  # Shells, version managers and package managers
  .envrc, mise.toml, mise.*.toml, .mise.toml, .mise.*.toml, .mise, .npmrc, .yarnrc, .yarnrc.yml, .npm-extension.*,
  .pnpmfile.*, bunfig.toml,
]

# The same for git, its hook managers, and the code that linters load from whichever folder a file is in. Honest
# packages install these, so a dependency that tries is only held.
hooks: [
  .git/*, .git, .husky/_, .husky, .githooks, .pre-commit-config.yaml, lefthook.y*ml, lefthook.toml, lefthook.json,
  lefthook-local.*, .lefthook*, .simple-git-hooks.*, .huskyrc*, .lintstagedrc*, lint-staged.config.*, eslint.config.*js,
  eslint.config.*ts, .eslintrc.*js, prettier.config.*js, .prettierrc.*js,
]

# No such list is ever complete, so whatever has the shape of configuration needs a grant too. That is every name that
# starts with a dot, these folders, ...
configuration_folders: [/ci, /mise, /mise-tasks, /buildSrc]
# ... these files, ...
configuration_files: [
  "*.config.*", "*.conf.*", "*rc", "*rc.js", "*rc.cjs", "*rc.mjs", "*rc.json", "*rc.y*ml", "*.toml", "*.nix", "*.mk",
  "*.gyp", "*.gradle", "*.gradle.kts", "*.sublime-project", "*.instructions.md", "*.prompt.md", "*.mdc", SKILL.md,
  Makefile, makefile, GNUmakefile, CMakeLists.txt, justfile, Justfile, Taskfile.*, taskfile.*, Rakefile, Gemfile,
  Podfile, Brewfile, Procfile, Vagrantfile, Tiltfile, Earthfile, Fastfile, Dangerfile, dangerfile.*, Jenkinsfile.*,
  Dockerfile, Dockerfile.*, Containerfile, docker-compose*.y*ml, compose.y*ml, compose.*.y*ml, gulpfile.*, Gulpfile.*,
  Gruntfile.*, gruntfile.*, Jakefile*, Herebyfile.*, plopfile.*, package-scripts.*, simple-git-hooks.*,
  vitest.workspace.*, tsconfig*.json, jsconfig*.json, deno.json, deno.jsonc, mcp.json, project.json, turbo.json,
  biome.json*, pnpm-workspace.yaml, action.y*ml, "*pipeline*.y*ml", buildspec*.y*ml, cloudbuild*.y*ml, appveyor.yml,
  conftest.py, noxfile.py, setup.py, sitecustomize.py, CODEOWNERS,
]
# ... and these, where they lie beside a package.json or at the top of the repository.
data_files: [
  "*.json", "*.jsonc", "*.json5", "*.yml", "*.yaml", "*.ini", "*.cfg", "*.conf", "*.config", "*.properties", "*.hcl",
  "*.kdl", "*.edn", "*.cue", "*.jsonnet", "*.star", "*.bazel", "*.lua",
]

# These files have one of those shapes, but no tool runs them or takes a command from them.
harmless: [
  .gitignore, .gitkeep, .keep, .npmignore, .eslintignore, .prettierignore, .nojekyll, .DS_Store, .eslintcache,
  .stylelintcache, .last_build_id, .openapi-generator-ignore, "*.tsbuildinfo", "*.d.ts", "*.d.cts", "*.d.mts", "*.map",
  "*.log", "*.stamp", "*.example", "*.sample", src, "*.src", "*.crc", "*.arc", "*.lrc", "*.generated.json",
  "*.schema.json", schema.json, version.json, build-info.json, buildinfo.json, stats.json, licenses.json, openapi.json,
  swagger.json, custom-elements.json, web-types.json, oclif.manifest.json, src.js, src.cjs, src.mjs, arc.js, crc.js,
]
# Away from a package.json, these are an application's sources.
sources: [app.config.*, app.*.config.*, env.config.*, environment.config.*, runtime.config.*, database.config.*]
# A script may change these, and the summary then says so first.
lockfiles: [package-lock.json, npm-shrinkwrap.json, yarn.lock, pnpm-lock.yaml, bun.lock, bun.lockb]

# Build output, caches and copied assets. No shape counts in these folders, bar that of a file that git tracks.
# Here, and in `configuration_folders`, the top is that of the package.
output: [
  dist, dist-*, build, out, /lib, esm, cjs, /es, umd, /types, target, prebuilds, coverage, public, static, assets, /www,
  vendor, generated, __generated__, gen, styled-system, storybook-static, paraglide, .svelte-kit, .nuxt, .output,
  .nitro, .next, .astro, .wxt, .plasmo, .react-router, .tanstack, .vinxi, .quasar, .docusaurus, .contentlayer,
  .velite, .source, .umi, .expo/types, .vitepress/dist, .vitepress/cache, .vuepress/dist, .vercel/output, .turbo, .nx,
  .angular, .cache, .parcel-cache, .vite, .swc, .wireit, .tshy, .tshy-build, .rollup.cache, .nyc_output, .prisma,
  .generated, .openapi-generator, .build, .tmp, .temp,
]

# A downloader's locks and unfinished files. It may delete these from a granted folder outside the project.
leftovers: [
  lock, .lock, "*.lock", "*.lockfile", __dirlock, "*.pid", tmp, .tmp, temp, .temp, "*.tmp", "*.temp", "*.tmp.*", "*.tmp-*",
  "tmp-*", ".tmp-*", "*.part", "*.partial", "*.download", "*.downloading", "*.incomplete", "*.crdownload",
]

# The programs that git looks for in a hooks folder.
git_hooks: [
  applypatch-msg, pre-applypatch, post-applypatch, pre-commit, pre-merge-commit, prepare-commit-msg, commit-msg,
  post-commit, pre-rebase, post-checkout, post-merge, pre-push, pre-receive, update, proc-receive, post-receive,
  post-update, reference-transaction, push-to-checkout, pre-auto-gc, post-rewrite, sendemail-validate,
  fsmonitor-watchman, post-index-change,
]

# These may install their hooks if the project depends on them directly, bar under `strict`. With each are the fields
# of package.json from which its hooks take their commands. A script needs a grant to change those.
hook_installers:
  husky: [husky]
  lefthook: []
  simple-git-hooks: [simple-git-hooks]
  pre-commit: [pre-commit, precommit]
  yorkie: [gitHooks]
# A script of the project's installs hooks with a command that starts so. `lefthook run` would run other code.
installer_commands: [husky, lefthook install, simple-git-hooks]
# How it may reach one: these words run another of the project's scripts, ...
script_runners: [npm run, npm run-script, npm run -s, npm run --silent]
# ... and these an installed bin.
bin_runners: [npx, npx --no-install, npx --no, npx --no --, npx -y, npx --yes, npm exec --, npm exec --no --]

# The SHA-256 of all that husky 5.0.0 to 9.1.7 write in `.husky/_`, by the file's name. `hook` is any of `git_hooks`.
husky:
  .gitignore:
    - 684888c0ebb17f374298b65ee2807526c066094c701bcc7ebbe1c1095f494fc1
  hook:
    - ac0574d1de5337c5d034f8ea867d42b2e5c41faa68a9ee663a49f1c448c91072 # From 9.0.1
    - 34fe496008be71d8fdd446b2cce81e4bb0406109c130eafc583fbd9fe33244e2 # From 9.1.1
  h:
    - d6aaa6f3f7c11008c525e649161df4a93152f1e55d0887fa1d7b8d622735d380 # From 9.0.1
    - b02cb91cab7125a9e906be723a1b85297fc435a8307d429ae845546b4ee0ecde # From 9.0.2
    - 9db5d129c4eb822a773157d98cd8fb8f1b156b85e3193117fefe527ca6d45e91 # From 9.0.6
    - 3b2cb21335e544b4ebce658ca47af4a69d2c77026cc4d3f8b2227c34d062b207 # From 9.0.7
    - 548990e1c11285694096184993d907b258d41235461a7ca2551e3b53ff9d3a38 # From 9.0.11
    - c029a943acea5d6e2ddbaa271a1fb22c2da55d56b5c6fb59ca804ac9a4018708 # From 9.1.0
    - ae3413a8fe2b39372de48bdc9691f42055f089c0c7529834b2fb07a131585b6a # From 9.1.2
    - 70200b200ca709b0622784f93839a5b2872333a917a09afddefd7dc2d8cdc680 # From 9.1.3
  husky.sh:
    - bd0582b49b91218a74ebbc44a587929aad0fa15e3a0f223921593aab1a3c2a56 # From 5.0.0
    - a1a750bf59db7e60308df167f796da69498d19a52366cc7ddacb00c26e88c0ae # From 7.0.0
    - 07b0d18198f64e81ed659c440e188341d013bce33e8cbbab6b625c8b14d78787 # From 7.0.2
    - 43ae1bb12191b67338ce4f60f4bbeef1e787937e7872f0253a17745c79a5f729 # From 8.0.0
    - c1641b48a19909e308e8f203af9e945932a7a28dedc22d87f1ac070337cfdadb # From 8.0.1
    - e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855 # From 9.0.1
    - 06066ea99512f392fa7cb8fd21eb0ed18e5f110ef017ddf322eeb732649c2f83 # From 9.1.0
    - ce73c58739f81ba56686a0be0d956abcfde81f63662ee5769581a82d6b9bee91 # From 9.1.2
    - 21122903fca7209a13c991e5be68780636e28f1b8f0ae7ea07ed0065dfe37268 # From 9.1.4
