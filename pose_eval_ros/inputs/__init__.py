"""Decodes topics, bags and pose files, and routes their poses into the evaluator's batches."""
