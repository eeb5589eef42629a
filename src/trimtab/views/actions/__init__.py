"""What a user can ask for. Each does what a person could do with kubectl, and nothing else in views writes."""
