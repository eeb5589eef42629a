"""The manifests that `-f` names. Every command that takes them starts from `reading.read`."""
