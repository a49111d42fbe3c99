"""The config schema, the tracking evaluator and the BOP rules, all on arrays."""
