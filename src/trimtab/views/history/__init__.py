"""What has changed, who did it, how it went, and how to undo it."""
