"""The exception for hook installers: who they are, what they are lent, and which of their files are delivered."""
