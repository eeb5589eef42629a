"""Whether a rollout is done, and if not, why; and what to run instead when it fails."""
