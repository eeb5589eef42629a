"""Guards: safe changes for any workload, with no API but our own."""
