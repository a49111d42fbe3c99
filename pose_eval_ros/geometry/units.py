"""Converts users' lengths and times to the internal units, metres and nanoseconds."""

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}


def nanoseconds(seconds: float) -> int:
    """Converts seconds to integer nanoseconds, capped at 4e9 s so that infinity can be added to a timestamp."""
    return round(min(seconds, 4e9) * 1e9)
