"""Finds the set-up mistake that explains an error."""
