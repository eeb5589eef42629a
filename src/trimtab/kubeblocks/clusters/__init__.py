"""Clusters: workloads, Services and configuration from a definition. Their changes go through the one pipeline."""
