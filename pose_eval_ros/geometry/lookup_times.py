"""The times at which transforms are looked up, for one track or for many in one call."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np


class TrackSlices:
    """The row range of each track in a concatenated batch."""

    def __init__(self, counts: Sequence[int]) -> None:
        self.counts = counts
        self.slices = [slice(start, end) for start, end in pairwise([0, *accumulate(counts)])]

    def per_row(self, values: Sequence[Any]) -> Any:
        """Repeats each track's value for each of its rows. With one track, the value is left to broadcast."""
        return values[0] if len(values) == 1 else np.array(values).repeat(self.counts, axis=0)


class LookupTimes(NamedTuple):
    stamp_ns: np.ndarray
    query_time_ns: np.ndarray | None = None  # If given, only samples that arrived by this plus `wait_ns` count.
    wait_ns: int = 0
    track_slices: TrackSlices = TrackSlices([])  # Needed only to look up several edges or chains at once.
