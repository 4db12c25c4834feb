"""The launcher and the supervisor of a Landlock sandbox. Start at `launcher.py`, then `filters.py` and `supervisor.py`.

They start for each script, so they import as little as they can.
"""
