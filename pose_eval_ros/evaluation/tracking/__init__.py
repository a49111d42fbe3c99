"""Scores streams of pose estimates. Start at `Evaluator`; the algorithm is `Segment.advance`."""
