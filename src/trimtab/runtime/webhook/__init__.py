"""The webhook by which controllers alter new pods and keep old ones. It is imported only if the operator serves one."""
