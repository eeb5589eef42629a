"""Validated, staged and reversible changes to the configuration of live databases."""
