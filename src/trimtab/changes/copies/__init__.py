"""Giving each pod its own copy of the ConfigMaps that it reads, and holding the pods of a new template."""
