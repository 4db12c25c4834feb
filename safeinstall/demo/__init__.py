"""A loopback registry and harmless packages that show the gate at work."""
