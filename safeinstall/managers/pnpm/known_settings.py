"""pnpm's settings, by their names in an .npmrc. A project may use only those that are listed here."""

# These say what goes in the tree, or do not bear on an install. None names a host, a program or a place to write.
HARMLESS = frozenset({
    "add-missing-peer-types", "aggregate-output", "allow-builds", "allow-non-applied-patches", "allow-unused-patches",
    "allowed-deprecated-versions", "audit", "audit-config", "audit-level", "auto-dedupe", "auto-install-peers",
    "auto-install-peers-from-highest-match", "bail", "block-exotic-subdeps", "catalog", "catalog-mode", "catalog-prune",
    "catalogs", "changed-files-ignore-pattern", "child-concurrency", "ci", "cleanup-unused-catalogs", "color",
    "concurrency-groups", "confirm-modules-purge", "cpu", "dangerously-allow-all-builds", "dedupe-direct-deps",
    "dedupe-injected-deps", "dedupe-peer-dependents", "dedupe-peers", "deploy-all-files", "disallow-workspace-cycles",
    "dlx-cache-max-age", "embed-readme", "enable-modules-dir", "enable-pre-post-scripts", "engine-strict",
    "exclude-links-from-lockfile", "extend-node-path", "fail-if-no-match", "fetch-min-speed-ki-bps", "fetch-retries",
    "fetch-retry-factor", "fetch-retry-maxtimeout", "fetch-retry-mintimeout", "fetch-timeout", "fetch-warn-timeout-ms",
    "force-ignores-platform", "force-legacy-deploy", "frozen-lockfile", "fund", "git-checks", "git-shallow-hosts",
    "git-tag-version", "hoist", "hoist-pattern", "hoist-workspace-packages", "hoisting-limits",
    "ignore-compatibility-db", "ignore-dep-scripts", "ignore-patch-failures", "ignore-scripts",
    "ignore-workspace-cycles", "ignore-workspace-root-check", "ignored-built-dependencies",
    "ignored-optional-dependencies", "include-workspace-root", "init-author-email", "init-author-name",
    "init-author-url", "init-license", "init-package-manager", "init-type", "init-version",
    "inject-workspace-packages", "legacy-dir-filtering", "legacy-peer-deps", "libc", "link-workspace-packages",
    "lockfile", "lockfile-include-tarball-url", "loglevel", "macos-backup", "max-sockets", "max-tarball-unpacked-size",
    "maxsockets", "minimum-release-age", "minimum-release-age-exclude", "minimum-release-age-exclude-prune",
    "minimum-release-age-ignore-missing-time", "minimum-release-age-strict", "modules-cache-max-age",
    "network-concurrency", "never-built-dependencies", "node-experimental-package-map", "node-linker",
    "node-package-map-type", "node-version", "offline", "only-built-dependencies", "optimistic-repeat-install",
    "optional", "os", "overrides", "package-extensions", "package-lock", "package-manager-strict",
    "package-manager-strict-version", "packages", "patched-dependencies", "patches-dir", "peer-dependency-rules",
    "peers-suffix-max-length", "pipeline-base", "pipelines", "prefer-frozen-lockfile", "prefer-offline",
    "prefer-symlinked-executables", "prefer-workspace-packages", "preserve-absolute-paths", "progress", "provenance",
    "public-hoist-pattern", "publish-branch", "publish-wait-timeout", "recursive-install",
    "registry-supports-time-field", "reporter", "reporter-hide-prefix", "required-scripts", "resolution-mode",
    "resolve-peers-from-workspace-root", "runtime", "runtime-on-fail", "save-catalog-name", "save-exact", "save-peer",
    "save-prefix", "save-types", "save-workspace-protocol", "scripts-prepend-node-path", "shamefully-hoist",
    "skip-manifest-obfuscation", "sort", "stream", "strict-dep-builds", "strict-peer-dependencies",
    "supported-architectures", "sync-injected-deps-after-scripts", "tag-version-prefix", "tasks", "test-pattern",
    "trust-lockfile", "trust-policy", "trust-policy-exclude", "trust-policy-exclude-prune",
    "trust-policy-ignore-after", "unsafe-perm", "update", "update-config", "use-beta-cli", "use-stderr",
    "verify-deps-before-run", "versioning", "virtual-store-dir-max-length", "warn-unused-overrides",
    "workspace-concurrency",
})  # fmt: skip

# Our flags override these, or we act on them ourselves.
HANDLED = frozenset({
    "cache-dir", "config-dependencies", "global-pnpmfile", "http-proxy", "https-proxy", "ignore-pnpmfile",
    "manage-package-manager-versions", "named-registries", "no-proxy", "node-options", "noproxy",
    "only-built-dependencies-file", "package-import-method", "permissions", "pm-on-fail", "pnpmfile", "proxy",
    "registries", "registry", "script-shell", "shell-emulator", "side-effects-cache", "side-effects-cache-readonly",
    "state-dir", "store-dir", "strict-ssl", "strict-store-pkg-content-check", "update-notifier",
    "verify-store-integrity",
})  # fmt: skip

_ELSEWHERE = "pnpm would then work in files that safeinstall does not check"
_IN_THE_STORE = "scripts would then run inside the store that all your projects share"
_NO_MODULES = "packages would then not lie in a node_modules, where safeinstall checks them"
_OWN_NODE = "pnpm would then download a Node.js, which safeinstall cannot check"

# Each of these may have only the values given, for that reason.
RESTRICTED: dict[str, tuple[tuple[str, ...], str]] = {
    "enable-global-virtual-store": (("false",), _IN_THE_STORE),
    "virtual-store-type": (("project",), _IN_THE_STORE),
    "node-linker": (("isolated", "hoisted"), _NO_MODULES),
    "symlink": (("true",), _NO_MODULES),
    "modules-dir": (("node_modules",), _NO_MODULES),
    "virtual-store-dir": (("node_modules/.pnpm",), _NO_MODULES),
    "virtual-store-only": (("false",), _NO_MODULES),
    "lockfile-dir": ((), _ELSEWHERE),
    "shared-workspace-lockfile": (("true",), _ELSEWHERE),
    "git-branch-lockfile": (("false",), _ELSEWHERE),
    "use-store-server": (("false",), _ELSEWHERE),
    "pnpr-server": ((), _ELSEWHERE),
    "env-file": ((), _ELSEWHERE),
    "workspace-packages": ((), _ELSEWHERE),
    "use-node-version": ((), _OWN_NODE),
    "execution-env": ((), _OWN_NODE),
}
