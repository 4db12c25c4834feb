"""strace as a tracer: all that we know of its options and its output."""
