"""Where each instance was last seen, however long ago. It only helps to choose an attempt's target."""

import numpy as np

from pose_eval_ros.evaluation.tracking.segment_state import SegmentState
from pose_eval_ros.evaluation.tracking.track import Track
from pose_eval_ros.geometry import poses

STEP_NS = 100_000_000  # The truth is read at multiples of this, so it does not matter how far each call advances.
STEPS_AT_ONCE = 600


class LastSeen:
    """Remembers true poses for longer than the TF tree of a live monitor does."""

    def __init__(self, state: SegmentState, tracks: list[Track]) -> None:
        self._state, self._tracks = state, tracks
        self._last_step = 0
        self._poses: dict[tuple[str, str], np.ndarray] = {}  # By instance and fixed frame.

    def pose(self, instance: str, fixed: str) -> np.ndarray:
        """(1, 7), and NaN if the instance was never seen."""
        return self._poses.get((instance, fixed), np.full((1, 7), np.nan))

    def advance(self, until_ns: int) -> None:
        """Reads the ground truth up to a time that is settled."""
        state, last = self._state, until_ns // STEP_NS
        first = max(self._last_step + 1, state.timebase.start_ns // STEP_NS)
        if last < first:
            return
        self._last_step, chains = last, {}
        for track in self._tracks:
            for index, name in enumerate(track.target.instances):
                own = track.instance_chains(index, None)
                if own.in_fixed and own.in_fixed.links:
                    chains[name, own.of_track.fixed] = own.in_fixed
        for key, chain in chains.items():
            for newest in range(last, first - 1, -STEPS_AT_ONCE):
                times_ns = STEP_NS * np.arange(newest, max(newest - STEPS_AT_ONCE, first - 1), -1)
                history = chain.at(times_ns, state.timebase.arrival_at(times_ns), state.wait_ns)
                if (known := poses.is_valid(history)).any():
                    self._poses[key] = history[known][:1]
                    break
