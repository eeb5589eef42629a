"""Metrics, health endpoints and the log."""
