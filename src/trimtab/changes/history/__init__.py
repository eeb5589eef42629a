"""What is remembered of a workload's changes, and where it is kept."""
