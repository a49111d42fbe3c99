"""What the commands print."""

from pose_eval_ros.report.terminal.results import print_results

__all__ = ["print_results"]
