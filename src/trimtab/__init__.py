"""Trimtab: a Kubernetes operator that makes changes safe."""
