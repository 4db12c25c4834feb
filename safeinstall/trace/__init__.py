"""What a script did, as typed events."""
