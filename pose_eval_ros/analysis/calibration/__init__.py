"""Fits the clock offset and the fixed transforms between estimates and their truth."""
