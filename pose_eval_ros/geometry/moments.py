"""The times at which poses are wanted, for one asker or for many side by side."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np


class Lanes:
    """Runs of rows, one after another, each of another asker."""

    def __init__(self, counts: Sequence[int]) -> None:
        self.counts = counts
        self.slices = [slice(start, end) for start, end in pairwise([0, *accumulate(counts)])]

    def spread(self, values: Sequence[Any]) -> Any:
        """Each lane's value, for each of its rows. That of an only lane is left to broadcast."""
        return values[0] if len(values) == 1 else np.array(values).repeat(self.counts, axis=0)


class Moments(NamedTuple):
    """With `asked_ns`, only samples that are usable at most `wait_ns` after it count."""

    stamp_ns: np.ndarray
    asked_ns: np.ndarray | None = None
    wait_ns: int = 0
    lanes: Lanes = Lanes([])  # Needed only to ask of several edges or chains at once.
