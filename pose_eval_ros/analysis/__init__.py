"""Summaries, statistics, comparison, calibration and the doctor, on tables."""
