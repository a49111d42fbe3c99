"""Reads a bag: a rosbag2 folder, or a bare MCAP, sqlite or ROS 1 file. What is intact is read, and loss is stated."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.io.bags.order import in_time_order
from pose_eval_ros.io.bags.parts import MAX_CHUNK_BYTES, ZSTD_MAGIC, BagFile, Damaged, Piece, Stored
from pose_eval_ros.io.bags.rewinds import rewind_findings, undo_rewinds
from pose_eval_ros.io.bags.source import BagSource
from pose_eval_ros.io.bags.storage import open_storage
from pose_eval_ros.io.messages.raw import Messages, Topic, gather

_MAX_LOSSES_LISTED = 5


@dataclass
class Timing:
    start_ns: int
    end_ns: int
    clock_steps: list[tuple[int, int]]


class Bag:
    """Opening it finds its topics. All else is found when first asked for, which must be before it is closed."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).parent if Path(path).name == "metadata.yaml" else Path(path)
        self.source: BagSource = self.path  # Names it in messages, and opens it again.
        with ExitStack() as resources:
            try:
                self._files, self._losses = open_storage(self.path, resources)
            except OSError as error:
                raise InputError(f"Cannot read the bag {self.path}: {error.strerror}. Check the path.") from None
            self._resources = resources.pop_all()
        self.topics: dict[str, Topic] = {}
        for file in self._files:
            for topic in file.channels.values():
                if (first := self.topics.setdefault(topic.name, topic)).type != topic.type:
                    file.lose(f"has {topic.name} as {topic.type} too, which is read as {first.type}")

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    @property
    def start_ns(self) -> int:
        return self._timing.start_ns

    @property
    def end_ns(self) -> int:
        return self._timing.end_ns

    @property
    def clock_steps(self) -> list[tuple[int, int]]:
        """For each time that the recorder's clock went back: the arrival from which on that clock leads the arrivals
        by this many nanoseconds, a negative number."""
        return self._timing.clock_steps

    @cached_property
    def counts(self) -> dict[str, int]:
        """Messages by topic, from the files themselves."""
        counts: Counter[str] = Counter()
        for file in self._files:
            in_file = file.counts()
            for channel, topic in file.channels.items():
                counts[topic.name] += in_file[channel]
        return dict(counts)

    @property
    def findings(self) -> list[Finding]:
        """What is wrong with the bag. Damage inside a chunk is known only once that has been read."""
        rewinds = rewind_findings(self.clock_steps, self.path.name)
        losses = [*self._losses, *(f"{file.path.name} {loss}" for file in self._files for loss in file.losses)]
        if len(losses) > _MAX_LOSSES_LISTED:
            losses[_MAX_LOSSES_LISTED:] = [f"and {len(losses) - _MAX_LOSSES_LISTED} more"]
        message = f"Part of the bag {self.path.name} may be missing: {'; '.join(losses)}. All that is intact was read."
        fix = "If the bag was copied, copy it again. Stop recorders with Ctrl-C, and check the disk's free space."
        return [Finding("bag_damaged", message, fix)] * bool(losses) + rewinds

    def overlap_findings(self, start_s: float | None, end_s: float | None) -> list[Finding]:
        """For several bags read as one, says if some were not recording for part of the chosen time."""
        return []

    def read(self, names: Iterable[str], start_ns: int = 0) -> Iterator[list[Messages]]:
        """The messages of these topics, in blocks of bounded size. Every arrival is later than all in the block before.

        `start_ns` saves reading most of what was logged earlier, though some of that may still come.
        Where the recorder's clock went back, later arrivals are moved forward so that they go on from there.
        """
        topics = [self.topics[name] for name in dict.fromkeys(names) if name in self.topics]
        numbers = {topic.name: number for number, topic in enumerate(topics)}
        timing = self._timing  # That sets the shifts of the files.
        for block in in_time_order(self._pieces(numbers, start_ns)):
            timing.end_ns = max(timing.end_ns, int(block.arrival_ns[-1]))  # A chunk may misstate its end.
            parts = [(topic, block.take(block.channel == number)) for number, topic in enumerate(topics)]
            yield [Messages(topic, p.arrival_ns, p.data, p.start, p.size) for topic, p in parts if len(p)]

    @cached_property
    def _timing(self) -> Timing:
        clock_steps = undo_rewinds(self._files)
        spans_ns = [file.span_ns(stretch) for file in self._files for stretch in file.outline] or [(0, 0)]
        return Timing(min(start for start, _ in spans_ns), max(end for _, end in spans_ns), clock_steps)

    def _pieces(self, numbers: dict[str, int], start_ns: int) -> list[Piece]:
        """The pieces that hold these topics. They load with each topic's number as its channel."""
        pieces = []
        for file in self._files:
            wanted = {channel: numbers[topic.name] for channel, topic in file.channels.items() if topic.name in numbers}
            own = [piece for piece in file.pieces(set(wanted)) if piece.end_ns >= start_ns]
            pieces += [piece._replace(load=partial(self._load, file, piece, wanted)) for piece in own]
        return pieces

    def _load(self, file: BagFile, piece: Piece, numbers: dict[int, int]) -> Stored:
        """A piece's messages, with topic numbers for channels."""
        try:
            stored = piece.load()
        except (Damaged, OSError) as error:
            file.lose(str(error) if isinstance(error, Damaged) else f"could not be read ({error.strerror})")
            return Stored.nothing()
        topic = np.full(len(stored), -1)
        for channel, number in numbers.items():
            topic[stored.channel == channel] = number
        stored = replace(stored, channel=topic)
        if (topic < 0).any():
            file.lose("has messages that disagree with its index, which were skipped")
            stored = stored.take(topic >= 0)
        return _decompress_messages(stored)


def _decompress_messages(stored: Stored) -> Stored:
    """Undoes rosbag2's message mode of compression. No CDR message starts as a zstd frame does."""
    if not len(stored) or stored.size[0] < 4 or gather(stored.data, stored.start[:1], "S4")[0] != ZSTD_MAGIC:
        return stored
    import zstandard

    payloads, room, decompressor = stored.payloads(), MAX_CHUNK_BYTES, zstandard.ZstdDecompressor()
    for index, payload in enumerate(payloads):
        with suppress(zstandard.ZstdError):  # What stays compressed is counted as malformed by the decoder.
            if 0 <= zstandard.frame_content_size(payload) <= room:
                payloads[index] = decompressor.decompress(payload)
                room -= len(payloads[index])
    return stored.holding(payloads)
