"""Writing objects: an owner's children, users' manifests, and objects that other tools manage."""
