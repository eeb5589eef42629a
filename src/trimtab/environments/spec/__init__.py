"""From what an Environment says to the values that its steps are given."""
