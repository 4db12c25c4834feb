"""What a script did, as typed events, and the tracers that find it out."""
