"""Reads and writes BOP benchmark datasets and results. The files use millimetres, which are converted to metres."""
