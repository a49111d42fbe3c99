"""The tracking evaluator: batches of samples in; records, timelines and verdicts out."""
