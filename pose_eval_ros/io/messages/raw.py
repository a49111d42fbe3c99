"""Serialised messages, as the node receives them and as bags store them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Topic:
    name: str
    type: str  # As in geometry_msgs/msg/PoseStamped.
    definition: str = ""  # The .msg or IDL text with all that it uses. Empty where the source has none.
    encoding: Literal["cdr", "ros1"] = "cdr"
    qos: str = ""  # The offered profiles, in rosbag2's YAML.
    type_hash: str = ""


@dataclass(frozen=True)
class Messages:
    """Messages of one topic, in order of arrival. Message i is `data[start[i] : start[i] + size[i]]`."""

    topic: Topic
    arrival_ns: np.ndarray
    data: bytes  # May hold other things too, such as the rest of a bag's chunk.
    start: np.ndarray
    size: np.ndarray

    @classmethod
    def from_payloads(
        cls, topic: Topic, arrival_ns: Sequence[int] | np.ndarray, payloads: Sequence[bytes]
    ) -> "Messages":
        sizes = list(map(len, payloads))
        bounds = np.array([0, *accumulate(sizes)], np.int64)
        return cls(topic, np.asarray(arrival_ns, np.int64), b"".join(payloads), bounds[:-1], np.array(sizes, np.int64))

    def __len__(self) -> int:
        return len(self.arrival_ns)

    def payload(self, index: int) -> bytes:
        start = int(self.start[index])
        return self.data[start : start + int(self.size[index])]

    def payloads(self) -> list[bytes]:
        return [self.data[start : start + size] for start, size in zip(self.start.tolist(), self.size.tolist())]

    def take(self, rows: slice | np.ndarray) -> "Messages":
        """Selects some of the messages. They share `data`, so they keep all of it in memory."""
        return Messages(self.topic, self.arrival_ns[rows], self.data, self.start[rows], self.size[rows])


def gather(data: bytes, offsets: np.ndarray, dtype: str | np.dtype, count: int = 1) -> np.ndarray:
    """The value stored at each byte offset, or with a `count` above one, an (N, count) array of adjacent values."""
    item, window = _item_and_window(dtype, count)
    values = np.ndarray(max(len(data) - window.itemsize + 1, 0), window, data, 0, (1,))[offsets]
    return values if count == 1 else np.ndarray((len(values), count), item, values)


@cache
def _item_and_window(dtype: str | np.dtype, count: int) -> tuple[np.dtype, np.dtype]:
    item = np.dtype(dtype)
    return item, item if count == 1 else np.dtype(f"V{item.itemsize * count}")
