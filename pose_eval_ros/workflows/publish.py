"""Writes results where people can use them: the folder, and its report."""

from pathlib import Path

from pose_eval_ros.analysis.results import Results
from pose_eval_ros.io.results import write_results


def save(results: Results, out: Path, bag: Path | None = None) -> None:
    """Replaces any results in `out`, so `claim` it first. The bag, if any, supplies the report's pictures."""
    write_results(results, Path(out))
