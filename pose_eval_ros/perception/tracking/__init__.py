"""The reference tracker: a model-based tracker that uses depth alone."""
