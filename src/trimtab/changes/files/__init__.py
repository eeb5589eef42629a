"""What files mean, how they differ, and the overrides on them. All of this is pure."""
