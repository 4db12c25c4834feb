"""What runs in the manager's sandbox, beside the manager."""
