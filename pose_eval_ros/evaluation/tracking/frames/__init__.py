"""The TF tree of one segment: building it from samples, and finding the transforms that a track needs."""
