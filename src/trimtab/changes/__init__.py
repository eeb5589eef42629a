"""The change engine: check a change, try it on one pod, spread it, and undo it if it fails."""
