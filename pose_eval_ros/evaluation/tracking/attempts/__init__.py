"""Attempts that have a target: when each is judged, which instance it was after, and by which pose."""
