"""The commands that a shim can stand in for, each with its package manager."""

MANAGER_OF = {
    **dict.fromkeys(("npm", "npx"), "npm"),
    **dict.fromkeys(("pnpm", "pn", "pnpx", "pnx"), "pnpm"),
    **dict.fromkeys(("yarn", "yarnpkg"), "yarn"),
}
