"""The user's files: staging them, inspecting the result, and committing it."""
