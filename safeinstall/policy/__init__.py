"""What is allowed, and the rules that judge a script against it."""
