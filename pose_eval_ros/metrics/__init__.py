"""Pure, batched error functions."""
