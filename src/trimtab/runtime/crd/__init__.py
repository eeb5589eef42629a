"""Typed models, and the schemas that are generated from them."""
