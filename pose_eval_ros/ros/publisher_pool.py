"""Publishers that outlast the objects that use them, so that subscribers stay connected through a reload."""

import time
from typing import Any

RETIRE_S = 2.0  # A publisher that nothing asks for again stays this long, to deliver its last messages.


class PublisherPool:
    """Stands in for the node where publishers are created."""

    def __init__(self, node: Any) -> None:
        self._node = node
        self._publishers: dict[tuple[str, int], Any] = {}  # By topic and queue depth.
        self._retire_s: dict[tuple[str, int], float] = {}

    def create_publisher(self, kind: Any, topic: str, depth: int, **options: Any) -> Any:
        self._retire_s.pop((topic, depth), None)
        if (topic, depth) not in self._publishers:
            self._publishers[topic, depth] = self._node.create_publisher(kind, topic, depth, **options)
        return self._publishers[topic, depth]

    def release_all(self) -> None:
        """Call it before the publishers' users are replaced."""
        self._retire_s = dict.fromkeys(self._publishers, time.monotonic() + RETIRE_S) | self._retire_s

    def retire_next(self) -> None:
        """Destroys at most one released publisher, since each takes a while."""
        if (
            self._retire_s
            and self._retire_s[key := min(self._retire_s, key=self._retire_s.__getitem__)] < time.monotonic()
        ):
            del self._retire_s[key]
            self._node.destroy_publisher(self._publishers.pop(key))
