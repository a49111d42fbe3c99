"""BOP benchmark scoring on arrays, with the same results as bop_toolkit. docs/bop.md states the rules."""
