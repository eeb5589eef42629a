"""The webhook by which controllers alter new pods. It is imported only if the operator serves one."""
