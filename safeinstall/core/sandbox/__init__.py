"""Running one command confined, on any backend."""
