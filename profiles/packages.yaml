# What is known of popular packages. It applies under every profile, to registry packages only.
#
# `read`, `write`, `env` and `ignore` are granted. They are kept to a package's own configuration, its own
# mirror and skip variables (never a secret), and attempts that it copes without.
# `suggest` is never granted: it is what a hold and `safeinstall allow` offer. Hosts can appear nowhere else.
version: 1
packages:
  # Downloaders.
  puppeteer:
    read: [".puppeteerrc*", ".config/puppeteer*", "puppeteer.config.*"]
    env:
      - "PUPPETEER_*DOWNLOAD*"
      - "PUPPETEER_*VERSION"
      - "PUPPETEER_*REVISION"
      - PUPPETEER_BROWSER
      - PUPPETEER_PRODUCT
      - PUPPETEER_CACHE_DIR
      - PUPPETEER_EXECUTABLE_PATH
    suggest:
      hosts: [googlechromelabs.github.io, storage.googleapis.com]
      write: ["~/.cache/puppeteer"]
  "@playwright/browser-chromium": &playwright
    env: ["PLAYWRIGHT_*DOWNLOAD*", PLAYWRIGHT_BROWSERS_PATH]
    suggest:
      hosts: [cdn.playwright.dev, playwright.download.prss.microsoft.com, storage.googleapis.com]
      write: ["~/.cache/ms-playwright"]
  "@playwright/browser-firefox": *playwright
  "@playwright/browser-webkit": *playwright
  playwright-chromium: *playwright
  cypress:
    env: [CYPRESS_INSTALL_BINARY, "CYPRESS_DOWNLOAD_*", CYPRESS_CACHE_FOLDER]
    suggest:
      hosts: [download.cypress.io, cdn.cypress.io]
      write: ["~/.cache/Cypress"]
  chromedriver:
    env: ["CHROMEDRIVER_*CDN*URL", CHROMEDRIVER_SKIP_DOWNLOAD, CHROMEDRIVER_VERSION]
    suggest:
      hosts: [googlechromelabs.github.io, storage.googleapis.com]
  "@sentry/cli":
    env: [SENTRYCLI_CDNURL, "SENTRYCLI_SKIP_*"]
    suggest:
      hosts: [downloads.sentry-cdn.com]

  # Downloaders of GitHub release assets, to which github.com redirects.
  electron:
    env: ["ELECTRON_*MIRROR", "ELECTRON_CUSTOM_*", ELECTRON_SKIP_BINARY_DOWNLOAD]
    suggest:
      hosts: &releases [github.com, release-assets.githubusercontent.com, objects.githubusercontent.com]
      write: ["~/.cache/electron"]
  ffmpeg-static:
    env: [FFMPEG_BINARIES_URL, FFMPEG_BINARY_RELEASE]
    suggest: &release { hosts: *releases }
  bcrypt: { env: [npm_config_bcrypt_lib_binary_host_mirror], suggest: *release }
  better-sqlite3: { env: ["npm_config_better_sqlite3_binary_host*"], suggest: *release }
  canvas: { env: ["npm_config_canvas_binary_host*"], suggest: *release }
  sqlite3: { env: ["npm_config_sqlite3_binary_host*"], suggest: *release }
  node-sass: { env: [SASS_BINARY_SITE], suggest: *release }

  # Prisma.
  "@prisma/engines": &engines
    env: &mirrors [PRISMA_ENGINES_MIRROR, PRISMA_CLI_BINARY_TARGETS, "PRISMA_SKIP_*"]
    suggest: &binaries
      hosts: [binaries.prisma.sh]
      write: ["~/.cache/prisma"]
  prisma: *engines
  "@prisma/client":
    read: [schema.prisma, "prisma/*.prisma", prisma/schema, "prisma.config.*", ".config/prisma.*"]
    write: [node_modules/.prisma]
    ignore: [.env, prisma/.env, .npmrc, node_modules/.cache]
    env: *mirrors
    suggest: *binaries

  # Hook installers.
  husky:
    read: [".huskyrc*", "husky.config.*"]
    env: [HUSKY_SKIP_INSTALL]
    suggest: &hooks { write: [.git/hooks] }
  simple-git-hooks:
    read: [".simple-git-hooks.*", "simple-git-hooks.*"]
    env: [SKIP_INSTALL_SIMPLE_GIT_HOOKS]
    suggest: *hooks
  lefthook: &lefthook
    read: ["lefthook.*", ".lefthook.*", "lefthook-local.*", ".lefthook-local.*", ".config/lefthook*"]
    env: [LEFTHOOK]
    suggest: { write: [.git/hooks, .git/info] }
  "@evilmartians/lefthook": *lefthook
  pre-commit: { suggest: *hooks }
  yorkie: { env: [YORKIE_SKIP_INSTALL], suggest: *hooks }

  # Others that touch the project or the home folder.
  bun:
    write: [node_modules/@oven] # It moves its binary out of its platform package.
  msw:
    suggest: { write: [public/mockServiceWorker.js] }
  nx:
    read: [nx.json, lerna.json]
    ignore: [".env*", .npmrc, nx-cloud.env]
    suggest: { write: [.nx] }
  "@scarf/scarf":
    env: [SCARF_ANALYTICS]
    ignore: [.npmrc, "~/.npmrc"]
