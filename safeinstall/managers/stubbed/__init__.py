"""All that pnpm and Yarn share. They take no hook, so a stub is the only program that they can start.

An install resolves on a copy of the manifests, has the lockfile checked, and then builds. Start at `install.py`.
"""
