"""Our own tracer: `inside/` watches the command in its sandbox, and `reader.py` takes its records on the host."""
