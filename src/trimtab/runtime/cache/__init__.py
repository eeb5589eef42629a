"""Watched copies of objects, and waking whoever has read one."""
