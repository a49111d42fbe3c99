"""The monitor's markers and overlay."""
