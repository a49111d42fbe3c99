"""Statistics for tracking and BOP results: scores with confidence intervals, slices, curves and comparisons."""
