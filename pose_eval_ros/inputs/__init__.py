"""From raw messages and files to the evaluator's batches."""
