"""What is allowed: the policy's model, loading and editing."""
