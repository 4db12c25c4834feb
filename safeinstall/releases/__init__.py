"""What is known of a release before it runs: its age, its anomalies and advisories against it."""
