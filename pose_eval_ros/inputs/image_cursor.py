"""Reads a bag's depth images by index, moving forward and keeping only the latest few in memory."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from pose_eval_ros.io.bags.opening import open_bag
from pose_eval_ros.io.bags.source import BagSource
from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.images import LazyImage

IMAGES_KEPT = 120  # Asking for an older image reads the bag again from its start.


class ImageCursor:
    def __init__(self, bag: BagSource, topic: str) -> None:
        self._bag, self._topic = bag, topic
        self._registered = self._read = 0
        self._recent: deque[LazyImage] = deque(maxlen=IMAGES_KEPT)
        self._images = self._all()

    def register(self) -> int:
        """Returns the index of the topic's next image. Call it once per image on the first pass through the bag."""
        self._registered += 1
        return self._registered - 1

    def depth_m(self, number: int) -> np.ndarray | None:
        if number < self._read - len(self._recent):
            self._images, self._read = self._all(), 0
            self._recent.clear()
        while self._read <= number:
            self._recent.append(next(self._images))
            self._read += 1
        return self._recent[number - self._read].depth_m()

    def _all(self) -> Iterator[LazyImage]:
        with open_bag(self._bag) as bag:
            decoder = Decoder(bag.topics[self._topic])
            for block in bag.read([self._topic]):
                for part in block:
                    yield from decoder.images(part)
