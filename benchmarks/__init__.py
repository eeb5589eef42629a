"""Measurements beside their baselines. `python -m benchmarks --help` says how to run them."""
