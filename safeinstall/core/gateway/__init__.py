"""A sandbox's only way out: a name stub and a relay to allowed hosts."""
