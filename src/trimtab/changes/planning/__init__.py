"""Checking a change, and choosing how the pods get it. Nothing here writes."""
