"""What may be delivered: the review of changed files. It reads the disk, and needs no trace."""
