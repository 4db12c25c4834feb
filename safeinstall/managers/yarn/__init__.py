"""Yarn 1.22, called classic here, and Yarn 4, called Berry."""
