"""The tracer itself. It runs inside the sandbox, on x86-64, on any Python from 3.8. Start at `supervisor.py`.

It starts once for each script and lies on the path of every file call. So it imports only what is built into the
interpreter, and keeps paths as bytes.
"""
