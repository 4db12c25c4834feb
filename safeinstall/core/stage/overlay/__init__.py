"""Showing the project to its own scripts without copying it. Start at `layers.py`.

upper    what the running script has changed; it moves into the stage when the script ends
stage    manifests, installed packages, blanked secrets, and what earlier scripts have changed
mask     a whiteout over each real path for which the stage answers, secrets among them
real     the user's project, which no sandbox can write
"""
