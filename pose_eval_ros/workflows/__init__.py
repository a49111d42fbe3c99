"""Whole jobs, shared by the commands, the nodes and the Python API."""
