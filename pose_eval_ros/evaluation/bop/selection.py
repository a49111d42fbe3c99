"""Selects the submitted rows and the ground-truth instances that take part in a task."""

from dataclasses import dataclass

import numpy as np

from pose_eval_ros.evaluation.bop.matching import Pairs, rank_in_group
from pose_eval_ros.evaluation.bop.rules import MIN_VISIBILITY, Dataset, Rules
from pose_eval_ros.tables import Table


@dataclass(frozen=True)
class Selection:
    # For each estimate:
    group: np.ndarray  # Identifies its image and object; −1 if that object is not in the image's ground truth.
    priority: np.ndarray  # Its rank in the group, by score.
    rank: np.ndarray  # Its rank in the whole file, by score; −1 if no AP counts it.
    reason: np.ndarray  # Why it is ignored, or "".
    valid: np.ndarray  # Whether its pose is finite.
    # For each ground-truth instance:
    instance_group: np.ndarray  # −1 if it cannot be matched.
    counted: np.ndarray  # Whether it is in the denominator.

    @property
    def kept(self) -> np.ndarray:
        return self.reason == ""

    def pairs(self, estimates: np.ndarray) -> Pairs:
        """All candidate pairs of the estimates that are True in the mask `estimates` and have a valid pose."""
        return Pairs.within_groups(np.where(estimates & self.valid, self.group, -1), self.instance_group)


def select(estimates: Table, dataset: Dataset, rules: Rules) -> Selection:
    instances, score = dataset.instances, estimates["score"]
    views = {image: view for view, image in enumerate(dataset.images)}
    view = _look_up(views, estimates["scene"], estimates["image"])
    groups = {key: row for row, key in enumerate(zip(instances["view"].tolist(), instances["object"].tolist()))}
    group = _look_up(groups, view, estimates["object"])
    instance_group = _look_up(groups, instances["view"], instances["object"])
    priority = rank_in_group(group, score)

    reason = np.full(len(score), "", object)
    if rules.task == "detection":
        reason[group < 0] = "object_absent"
        reason[rank_in_group(view, score) >= rules.max_rows] = "beyond_row_limit"
        counted = instances["visibility"] >= MIN_VISIBILITY
    else:
        wanted = np.append(instances["wanted"], 0)[group]
        reason[priority >= wanted * rules.top_k] = "beyond_instance_count"
        reason[wanted == 0] = "object_not_a_target"
        counted = rank_in_group(instance_group, instances["visibility"]) < instances["wanted"]
        instance_group = np.where(counted, instance_group, -1)
    reason[view < 0] = "image_not_a_target"

    rank = np.argsort(np.lexsort((view, -score)))
    rank[(reason != "") & (reason != "object_absent")] = -1
    valid = np.isfinite(estimates["pose"]).sum(axis=(1, 2)) == 16
    return Selection(group, priority, rank, reason, valid, instance_group, counted)


def _look_up(numbers: dict[tuple[int, int], int], first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([numbers.get(key, -1) for key in zip(first.tolist(), second.tolist())], np.int64)
