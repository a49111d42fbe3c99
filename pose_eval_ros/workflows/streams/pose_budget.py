"""Refuses a bag whose poses will not fit in memory, long before they have filled it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from pose_eval_ros.errors import InputError

if TYPE_CHECKING:
    from pose_eval_ros.io.bags.bag import Bag

BYTES_A_POSE = 110  # At the peak of scoring.
SURE_TO_FIT = 3_000_000  # Below this, counting a bag's messages is not worth its time.


def memory_bytes() -> float:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else float("inf")


class PoseBudget:
    def __init__(self, bag: Bag, topics: list[str]) -> None:
        self._bag, self._topics = bag, topics
        self._messages = self._poses = 0

    def spend(self, messages: int, poses: int) -> None:
        """Notes what was read. The messages to come are taken to hold as many poses each."""
        self._messages, self._poses = self._messages + messages, self._poses + poses
        if self._poses < SURE_TO_FIT:
            return
        expected = self._poses * sum(self._bag.counts[name] for name in self._topics) / self._messages
        if (needed := expected * BYTES_A_POSE) > (memory := memory_bytes()):
            raise InputError(
                f"{self._bag.path} holds about {expected:,.0f} poses, which need {needed / 1e9:.1f} GB of memory, and "
                f"this machine has {memory / 1e9:.1f} GB. Name the bag's split files to score them as a fleet."
            )
