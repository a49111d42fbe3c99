"""End-to-end workflows, shared by the commands, the nodes and the Python API."""
