"""Bringing a change to the pods step by step, and taking it back."""
