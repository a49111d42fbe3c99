"""When and why tracking fails, and how it behaves over time. `analysis.summary` puts the parts together."""
