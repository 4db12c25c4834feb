"""From a script's events and the policy to findings. Nothing here confines anything."""
