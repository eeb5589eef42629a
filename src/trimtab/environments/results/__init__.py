"""What is kept and published of a run."""
