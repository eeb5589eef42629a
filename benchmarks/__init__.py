"""Measurements. Each module is a program: `python -m benchmarks.NAME`. Run them on an otherwise idle machine."""
