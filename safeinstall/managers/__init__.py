"""The package managers: all that we know about each, behind one interface."""
