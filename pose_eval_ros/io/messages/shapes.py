"""Remembers where the fields of a message lay, since a live topic repeats a few shapes in small batches.

Two messages have one shape if they agree in their size and in every byte that steered the walk: counts and names.
"""

from dataclasses import dataclass
from struct import Struct

import numpy as np

from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.io.messages.walk import Walk

ABSENT = -1  # The offset of a field that is inside an empty list.
MAX_SHAPES = 512
MAX_SHAPE_ROWS = 256

Label = tuple[str, ...] | None  # The value of each label slot. None for the row that stands for an empty list.


@dataclass(frozen=True, eq=False)
class Shape:
    offsets: np.ndarray  # (slots, rows), from the message's start, or ABSENT.
    labels: list[Label]  # By row.


class Shapes:
    def __init__(self) -> None:
        # By size, then by where the deciding bytes are, then by what they are.
        self._known: dict[int, dict[str, tuple[Struct, dict[tuple[bytes, ...], Shape]]]] = {}
        self._count = 0

    def recall(self, messages: Messages) -> list[Shape]:
        """The shape of each message, up to the first whose shape is new."""
        found, data = [], messages.data
        for start, size in zip(messages.start.tolist(), messages.size.tolist()):
            for skeleton, shapes in self._known.get(size, {}).values():
                if shape := shapes.get(skeleton.unpack_from(data, start)):
                    found.append(shape)
                    break
            else:
                break
        return found

    def learn(self, message: Messages, walk: Walk, shape: Shape) -> None:
        """From the walk through one message."""
        if self._count == MAX_SHAPES:
            self._known, self._count = {}, 0
        start = int(message.start[0])
        skeleton = _skeleton(walk, start)
        same_size = self._known.setdefault(int(message.size[0]), {})
        _, shapes = same_size.setdefault(skeleton.format, (skeleton, {}))
        shapes[skeleton.unpack_from(message.data, start)] = shape
        self._count += 1


def _skeleton(walk: Walk, start: int) -> Struct:
    """Unpacks the bytes that decided the rows of a single message, and skips the rest."""
    spans = sorted(
        span
        for offsets, sizes in walk.deciding
        for span in zip(offsets.tolist(), np.broadcast_to(sizes, offsets.shape).tolist())
        if span[0] != ABSENT
    )
    parts, end = [], start
    for offset, size in spans:
        if offset + size > end:
            parts.append(f"{max(offset - end, 0)}x{offset + size - max(offset, end)}s")
            end = offset + size
    return Struct("".join(parts))
