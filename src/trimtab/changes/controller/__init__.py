"""One pass of the engine over one workload."""
