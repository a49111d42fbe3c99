"""Which parent a frame has at each stamp. A grasped object hangs on the gripper, and then on the world again."""

from array import array
from bisect import bisect_left, bisect_right

import numpy as np


class ParentHistory:
    """`names[0]` is the parent before the first change, and `names[i + 1]` the parent from `changes_ns[i]` on."""

    def __init__(self, first: str) -> None:
        self.names = [first]
        self.changes_ns = array("q")  # NumPy searches it without a copy.
        self.seen = [first]  # Every parent that it has had, once. These are never forgotten.
        self._left_ns: list[int] = []  # For each change, the stamp of the last sample under the old parent.

    @property
    def latest(self) -> str:
        return self.names[-1]

    def note(self, parent: str) -> None:
        if parent not in self.seen:
            self.seen.append(parent)

    def change(self, parent: str, from_ns: int, left_ns: int) -> None:
        """`left_ns` is the stamp of the last sample under the old parent."""
        self.note(parent)
        self.names.append(parent)
        self.changes_ns.append(from_ns)
        self._left_ns.append(left_ns)

    def at(self, stamp_ns: int) -> str:
        return self.names[bisect_right(self.changes_ns, stamp_ns)]

    def indices(self, stamp_ns: np.ndarray) -> np.ndarray:
        """For each stamp, the index of its parent in `names`."""
        return np.asarray(self.changes_ns).searchsorted(stamp_ns, "right")

    def last_change_ns(self, stamp_ns: int) -> int | None:
        """The last change at or before a stamp."""
        index = bisect_right(self.changes_ns, stamp_ns)
        return self.changes_ns[index - 1] if index else None

    def had_since(self, parent: str, stamp_ns: int) -> bool:
        """Whether this parent, which the frame has left, had a sample at or after a stamp."""
        return parent in self.names[bisect_left(self._left_ns, stamp_ns) : -1]

    def rewind(self, stamp_ns: int) -> None:
        """Drops the changes from this stamp on."""
        count = bisect_left(self.changes_ns, stamp_ns)
        del self.names[count + 1 :], self.changes_ns[count:], self._left_ns[count:]

    def forget(self, stamp_ns: int) -> None:
        """Drops the changes before this stamp."""
        count = bisect_left(self.changes_ns, stamp_ns)
        del self.names[:count], self.changes_ns[:count], self._left_ns[:count]
