"""Run packages' install scripts sandboxed and traced, and keep the result only if it passes policy."""

__version__ = "0.1.0"
