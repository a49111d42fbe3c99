"""The timestamps at which to look up transforms, for one track or for a batch of tracks."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np


class Lanes:
    """The row range of each track in a concatenated batch."""

    def __init__(self, counts: Sequence[int]) -> None:
        self.counts = counts
        self.slices = [slice(start, end) for start, end in pairwise([0, *accumulate(counts)])]

    def spread(self, values: Sequence[Any]) -> Any:
        """Repeats each track's value for each of its rows. A single track's value is returned as is, to broadcast."""
        return values[0] if len(values) == 1 else np.array(values).repeat(self.counts, axis=0)


class Moments(NamedTuple):
    """The timestamps to look up. With `asked_ns`, only samples available by `asked_ns + wait_ns` are used."""

    stamp_ns: np.ndarray
    asked_ns: np.ndarray | None = None
    wait_ns: int = 0
    lanes: Lanes = Lanes([])  # Needed only to look up several edges or chains at once.
