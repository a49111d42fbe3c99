"""Loads a whole recording before it is scored, so that all its ground truth counts however late it was logged."""
