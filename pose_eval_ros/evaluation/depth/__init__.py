"""The record columns that need a depth image."""

COLUMNS = ("vsd", "depth_support", "visibility", "depth_valid")
