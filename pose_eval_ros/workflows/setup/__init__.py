"""The workflows behind `init`, `doctor` and `calibrate`."""
