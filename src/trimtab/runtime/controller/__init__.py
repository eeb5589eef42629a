"""The work queue, and one pass over one object."""
