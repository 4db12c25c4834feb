"""One install, from the command line to the commit. Returns an outcome and prints nothing."""
