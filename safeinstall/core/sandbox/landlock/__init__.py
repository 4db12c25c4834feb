"""The backend that needs no namespace, engine or privilege. docs/landlock.md says how it confines."""
