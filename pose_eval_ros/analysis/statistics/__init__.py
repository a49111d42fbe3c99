"""What the records prove: scores with intervals, slices, curves and comparisons, for tracking and BOP alike."""
