"""One script from start to verdict: its plan, its sandbox, its judge and the script cache."""
