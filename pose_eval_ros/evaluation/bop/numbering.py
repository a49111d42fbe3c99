"""Detects results whose object, scene or image ids are numbered differently from the dataset's."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from pose_eval_ros.errors import Finding
from pose_eval_ros.evaluation.bop.agreement import TruthSample, is_significant_gain
from pose_eval_ros.tables import Table, group_rows, length

_IDS = ("scene", "image", "object")
_MAX_INSTANCES = 1500
_MAX_SHOWN = 8


def check_numbering(name: str, estimates: Table, truth: TruthSample) -> list[Finding]:
    """Returns findings about wrong ids. `estimates` has scene, image, object and rigid (N, 4, 4) poses."""
    sample = truth.at_most(_MAX_INSTANCES)
    findings = [*_wrong_ids(name, estimates, sample, "object"), *_wrong_ids(name, estimates, sample, "scene")]
    return findings or list(_wrong_image_ids(name, estimates, truth, sample))


def _wrong_ids(name: str, estimates: Table, truth: TruthSample, column: str) -> Iterator[Finding]:
    """Detects wrong ids in `column`, by matching poses without it and counting which ids occur together.

    An estimator that confuses two similar objects is still sometimes right, but a wrong id never is.
    """
    agreeing = truth.agreeing(estimates["pose"], truth.pairs(estimates, tuple(key for key in _IDS if key != column)))
    true_ids = truth.instances[column].tolist()
    labelled = set(zip(estimates[column][agreeing.estimate].tolist(), agreeing.instance.tolist()))
    votes, instances = Counter((given, true_ids[instance]) for given, instance in labelled), Counter(true_ids)
    intended: dict[int, int] = {}
    for (given, true), count in votes.most_common():
        right = max(votes[given, given], votes[true, true])
        if given not in intended and count >= 10 * right and is_significant_gain(right, count, instances[true]):
            intended[given] = true
    if intended:
        shown = ", ".join(f"{given} for {true}" for given, true in sorted(intended.items())[:_MAX_SHOWN])
        message = (
            f"{name} seems to number its {column}s differently: going by the poses, it has {shown}"
            f"{', and more' if len(intended) > _MAX_SHOWN else ''}."
        )
        shifts = {true - given for given, true in intended.items()}
        fix = f"Add {min(shifts)} to each id." if len(shifts) == 1 and len(intended) > 1 else "Use the dataset's ids."
        yield Finding(f"{column}_ids", message, fix)


def _wrong_image_ids(name: str, estimates: Table, truth: TruthSample, sample: TruthSample) -> Iterator[Finding]:
    def found(ids: Table) -> int:
        return sample.found(estimates["pose"], sample.pairs(estimates | ids))

    before, possible = found({}), min(len(sample), length(estimates) * len(sample) // len(truth))
    if 2 * before > len(sample):
        return
    tried = [(found(ids), cause, fix) for cause, fix, ids in _renumberings(estimates, truth.instances)]
    after, cause, fix = max(tried, key=lambda trial: trial[0])
    if is_significant_gain(before, after, possible):
        evidence = f"Of {len(sample):,} instances tried, {before:,} are found as given, and {after:,} once corrected."
        yield Finding("image_ids", f"{name} seems to {cause}. {evidence}", fix)


def _renumberings(estimates: Table, instances: Table) -> Iterator[tuple[str, str, Table]]:
    """Yields (cause, fix, corrected ids) for each common mistake in numbering images."""
    scene, image = estimates["scene"], estimates["image"]
    for shift in sorted({1, -1, int(instances["image"].min() - image.min())} - {0}):
        yield f"have image ids that are off by {-shift}", f"Add {shift} to each im_id.", {"image": image + shift}
    swapped = {"scene": image, "image": scene}
    yield "have its scene and image ids swapped", "Write scene_id first, and then im_id.", swapped
    images = np.unique(np.column_stack([instances["scene"], instances["image"]]), axis=0)
    fix = "Use the ids in the names of the dataset's folders and images."
    for first in (0, 1):
        in_scene = np.full(len(image), -1)
        for (number,), rows in group_rows(estimates, "scene"):
            in_scene[rows] = _nth(images[images[:, 0] == number, 1], image[rows] - first)
        yield f"count each scene's images from {first}", fix, {"image": in_scene}
        overall = {"scene": _nth(images[:, 0], image - first), "image": _nth(images[:, 1], image - first)}
        yield f"count all the images from {first}", fix, overall


def _nth(ids: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Returns `ids[indices]`, with −1 for an index that is out of range."""
    return np.append(ids, -1)[np.where((indices >= 0) & (indices < len(ids)), indices, -1)]
