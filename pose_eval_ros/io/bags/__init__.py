"""Reading and recording bags."""
