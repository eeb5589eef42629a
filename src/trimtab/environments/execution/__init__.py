"""One run of one step: what the operator and its runner both know of it."""
