"""The objects that hold a workload's files."""
