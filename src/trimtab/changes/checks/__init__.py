"""Whether a pod works."""
