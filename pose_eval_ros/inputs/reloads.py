"""The monitor's reloads in a bag. Each is a `reset` mark, and at the same instant the new config as JSON.

The configs have a topic of their own, so that a bag without any need not be searched for them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from pose_eval_ros.inputs.marks import read_mark
from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.raw import Messages

if TYPE_CHECKING:
    from pose_eval_ros.io.bags.bag import Bag

RELOADS_TOPIC = "/pose_eval/reloads"


def read_reloads(bag: Bag) -> list[tuple[int, dict[str, Any]]]:
    """The time of each reload, and its settings in the form of a start mark's."""
    blocks = bag.read([RELOADS_TOPIC]) if RELOADS_TOPIC in bag.topics else ()
    contents = (value for block in blocks for part in block for value in Decoder(part.topic).values(part))
    marks = ((arrival_ns, read_mark(str(content))) for arrival_ns, content in contents)
    return [(arrival_ns, mark[1]) for arrival_ns, mark in marks if mark and mark[0] == "reload"]


def cut_blocks(
    blocks: Iterable[tuple[list[Messages], int]], cuts_ns: Iterable[int]
) -> Iterator[tuple[list[Messages], int, bool]]:
    """Cuts blocks of messages at some arrival times. Yields each piece, its end, and whether that is such a cut."""
    waiting = sorted(cuts_ns, reverse=True)
    for messages, until_ns in blocks:
        while waiting and waiting[-1] < until_ns:
            cut_ns = waiting.pop()
            rows = [(part, int(part.arrival_ns.searchsorted(cut_ns))) for part in messages]
            yield [part.take(slice(row)) for part, row in rows if row], cut_ns, True
            messages = [part.take(slice(row, None)) for part, row in rows if row < len(part)]
        yield messages, until_ns, False
