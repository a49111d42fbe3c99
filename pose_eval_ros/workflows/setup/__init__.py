"""The jobs of `init`, `doctor` and `calibrate`."""
