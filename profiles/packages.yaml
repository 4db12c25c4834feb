# What is known of popular packages. It applies under every profile, to registry packages only.
#
# `read`, `write`, `exec`, `env` and `ignore` are granted. They are kept to a package's own configuration, and attempts that
# it copes without. Mirror variables are in rules.yaml instead, since a grant would hand over a login in them too.
# `suggest` is never granted: it is what a hold and `safeinstall allow` offer. Hosts can appear nowhere else.
version: 1
packages:
  # Downloaders.
  puppeteer:
    read: [".puppeteerrc*", ".config/puppeteer*", "puppeteer.config.*"]
    suggest:
      hosts: [googlechromelabs.github.io, storage.googleapis.com]
      write: ["~/.cache/puppeteer"]
  "@playwright/browser-chromium": &playwright
    suggest:
      hosts: [cdn.playwright.dev, playwright.download.prss.microsoft.com, storage.googleapis.com]
      write: ["~/.cache/ms-playwright"]
  "@playwright/browser-firefox": *playwright
  "@playwright/browser-webkit": *playwright
  playwright-chromium: *playwright
  cypress:
    exec: [dmesg, ip] # Its report on the system runs these. In the sandbox they find nothing.
    ignore: [/var/lib/dbus/machine-id]
    suggest:
      hosts: [download.cypress.io, cdn.cypress.io]
      write: ["~/.cache/Cypress"]
  chromedriver:
    suggest:
      hosts: [googlechromelabs.github.io, storage.googleapis.com]
  "@sentry/cli":
    suggest:
      hosts: [downloads.sentry-cdn.com]

  # Downloaders of GitHub release assets, to which github.com redirects.
  electron:
    suggest:
      hosts: &releases [github.com, release-assets.githubusercontent.com, objects.githubusercontent.com]
      write: ["~/.cache/electron"]
  ffmpeg-static:
    suggest: &release { hosts: *releases }
  bcrypt: { suggest: *release }
  better-sqlite3: { suggest: *release }
  canvas: { suggest: *release }
  sqlite3: { suggest: *release }
  node-sass: { suggest: *release }

  # Prisma.
  "@prisma/engines": &engines
    suggest: &binaries
      hosts: [binaries.prisma.sh]
      write: ["~/.cache/prisma"]
  prisma: *engines
  "@prisma/client":
    read: [schema.prisma, "prisma/*.prisma", prisma/schema, "prisma.config.*", ".config/prisma.*"]
    write: [node_modules/.prisma]
    ignore: [.env, prisma/.env, .npmrc, node_modules/.cache, node_modules/typescript]
    suggest: *binaries

  # Hook installers. Those in delivery.yaml need no grant for their hooks if the project depends on them directly.
  husky:
    read: [".huskyrc*", "husky.config.*"]
    suggest: &hooks { write: [.git/hooks] }
  simple-git-hooks:
    read: [".simple-git-hooks.*", "simple-git-hooks.*"]
    suggest: *hooks
  lefthook: &lefthook
    read: ["lefthook.*", ".lefthook.*", "lefthook-local.*", ".lefthook-local.*", ".config/lefthook*"]
    suggest: { write: [.git/hooks, .git/info] }
  "@evilmartians/lefthook": *lefthook
  pre-commit: { suggest: *hooks }
  yorkie: { suggest: *hooks }
  commitplease:
    ignore: [.npmrc] # It takes its settings from package.json too.
    suggest: *hooks

  # Others that touch the project or the home folder.
  bun:
    write: [node_modules/@oven] # It moves its binary out of its platform package.
  msw:
    suggest: { write: [public/mockServiceWorker.js] }
  nx:
    # Given its settings it would cache a graph of the sources, which it cannot see. So nx's first run does that.
    ignore: [nx.json, lerna.json, .nx, ".env*", .npmrc, nx-cloud.env]
  "@scarf/scarf":
    env: [SCARF_ANALYTICS]
    ignore: [.npmrc, "~/.npmrc"]
