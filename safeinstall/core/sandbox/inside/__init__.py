"""The code that sets a sandbox up from inside. It runs there, alone, on any Python from 3.8. Start at `launcher.py`.

It starts for each script, so it uses the C modules behind `ctypes`, `signal` and `socket`: the wrappers would take
longer to import than the interpreter takes to start.
"""
