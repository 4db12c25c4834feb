"""An install's outcome, for people and for machines."""
