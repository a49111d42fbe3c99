"""Users' lengths and times, in the units used inside."""

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


def nanoseconds(seconds: float) -> int:
    """Infinity becomes a span of decades, which can still be added to a stamp."""
    return round(min(seconds, 4e9) * 1e9)
