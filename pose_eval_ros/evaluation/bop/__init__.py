"""The rules of the BOP benchmark, on arrays. They give the numbers of bop_toolkit; docs/bop.md states them."""
