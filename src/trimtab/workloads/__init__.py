"""OAM workloads (core.oam.dev)."""
