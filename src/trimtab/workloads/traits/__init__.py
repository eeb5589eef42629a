"""The built-in traits. What changes a pod is folded into its workload; each controller makes the rest, and reports."""
