"""Running one command confined, on any backend. Start at spec.py, then run.py, session.py and launcher.py."""
