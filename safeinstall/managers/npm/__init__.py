"""All that we know about npm: where it is, its command line, its configuration and its tree."""
