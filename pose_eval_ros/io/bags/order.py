"""Merges a bag's reads into blocks sorted by arrival time. Only reads that overlap in time are in memory together."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pose_eval_ros.io.bags.parts import BLOCK_BYTES, LATEST_NS, MessageBlock, PendingRead

_NEVER_NS = 2 * LATEST_NS - 1


def in_time_order(pending_reads: list[PendingRead]) -> Iterator[MessageBlock]:
    """Yields sorted blocks. Messages with equal times keep the order of `pending_reads`, and share a block."""
    by_start = sorted(range(len(pending_reads)), key=lambda index: pending_reads[index].start_ns)
    next_starts_ns = [*(pending_reads[index].start_ns for index in by_start[1:]), _NEVER_NS]
    held: dict[int, MessageBlock] = {}
    new_bytes = reached_ns = 0
    for index, next_start_ns in zip(by_start, next_starts_ns):
        if len(loaded := pending_reads[index].load()):
            # Times earlier than those already yielded come only from a wrong chunk start time.
            held[index] = _sorted(replace(loaded, arrival_ns=np.maximum(loaded.arrival_ns, reached_ns)))
            new_bytes += len(loaded.data)
        if new_bytes >= BLOCK_BYTES or index == by_start[-1]:
            new_bytes = 0
            if ready := _release(held, next_start_ns):
                block = _sorted(MessageBlock.join(ready))
                reached_ns = int(block.arrival_ns[-1]) + 1
                yield block


def _sorted(loaded: MessageBlock) -> MessageBlock:
    if (loaded.arrival_ns[1:] >= loaded.arrival_ns[:-1]).all():
        return loaded
    return loaded.take(np.argsort(loaded.arrival_ns, kind="stable"))


def _release(held: dict[int, MessageBlock], before_ns: int) -> list[MessageBlock]:
    """Removes from `held`, and returns, the messages that arrived before `before_ns`."""
    ready = []
    for index in sorted(held):
        if count := int(held[index].arrival_ns.searchsorted(before_ns)):
            part = held.pop(index)
            ready.append(part.take(slice(count)).compact())
            if count < len(part):
                held[index] = part.take(slice(count, None))
    return ready
