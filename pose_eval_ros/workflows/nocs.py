"""Scores category-level estimates of pose and size."""

from pathlib import Path

from pose_eval_ros.analysis.protocol import make_protocol
from pose_eval_ros.analysis.results import Results
from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.categories import SCORES, score_categories
from pose_eval_ros.evaluation.category_checks import check_boxes
from pose_eval_ros.io.text.category_tables import read_category_estimates, read_category_truth

_LABEL = "Category level: mAP by exact 3D IoU and by n° m cm, with every miss and false positive counted."


def nocs(estimates: str | Path, truth: str | Path) -> Results:
    """The mAP of a table of estimates against a table of true instances. The results have a summary only."""
    found, true = read_category_estimates(Path(estimates)), read_category_truth(Path(truth))
    for column in ("image", "category"):
        known, named = set(true[column]), set(found[column])
        if named and named.isdisjoint(known):
            raise InputError(
                f"{estimates} and {truth} share no {column}: one has {min(named)!r}, and the other {min(known)!r}. "
                "Name them alike."
            )
    findings = check_boxes(Path(estimates).name, found, true)
    summary = {"task": "category", "label": _LABEL, **score_categories(found, true), "findings": findings}
    return Results(summary, {}, protocol=make_protocol({"task": "category", "scores": SCORES}, []))
