"""Reads a rosbag2 folder, or a single MCAP, sqlite or ROS 1 file. Damaged parts are skipped and reported."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.io.bags.order import in_time_order
from pose_eval_ros.io.bags.parts import MAX_CHUNK_BYTES, ZSTD_MAGIC, BagFile, Damaged, MessageBlock, PendingRead
from pose_eval_ros.io.bags.rewinds import rewind_findings, undo_rewinds
from pose_eval_ros.io.bags.source import BagSource
from pose_eval_ros.io.bags.storage import open_storage
from pose_eval_ros.io.messages.raw import Messages, Topic, gather

_MAX_DAMAGE_LISTED = 5


@dataclass
class Timing:
    start_ns: int
    end_ns: int
    clock_steps: list[tuple[int, int]]


class Bag:
    """An open bag. Its topics are known at once. Other properties are lazy, so read them before `close`."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).parent if Path(path).name == "metadata.yaml" else Path(path)
        self.source: BagSource = self.path  # Names it in messages, and opens it again.
        with ExitStack() as resources:
            try:
                self._files, self._damage = open_storage(self.path, resources)
            except OSError as error:
                raise InputError(f"Cannot read the bag {self.path}: {error.strerror}. Check the path.") from None
            self._resources = resources.pop_all()
        self.topics: dict[str, Topic] = {}
        for file in self._files:
            for topic in file.channels.values():
                if (first := self.topics.setdefault(topic.name, topic)).type != topic.type:
                    file.report_damage(f"has {topic.name} as {topic.type} too, which is read as {first.type}")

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
        """(arrival time, offset) for each time that the recorder's clock went back.

        From that arrival on, log time is arrival time plus the offset, which is negative.
        """
        return self._timing.clock_steps

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of messages per topic, counted in the storage files rather than read from metadata.yaml."""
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
        damage = [
            *self._damage,
            *(f"{file.path.name} {description}" for file in self._files for description in file.damage),
        ]
        if len(damage) > _MAX_DAMAGE_LISTED:
            damage[_MAX_DAMAGE_LISTED:] = [f"and {len(damage) - _MAX_DAMAGE_LISTED} more"]
        message = f"Part of the bag {self.path.name} may be missing: {'; '.join(damage)}. All that is intact was read."
        fix = "If the bag was copied, copy it again. Stop recorders with Ctrl-C, and check the disk's free space."
        return [Finding("bag_damaged", message, fix)] * bool(damage) + rewinds

    def overlap_findings(self, start_s: float | None, end_s: float | None) -> list[Finding]:
        """For several bags read as one, says if some were not recording for part of the chosen time."""
        return []

    def read(self, names: Iterable[str], start_ns: int = 0) -> Iterator[list[Messages]]:
        """Yields the messages of these topics in blocks of bounded size, in order of arrival.

        `start_ns` skips most of what was logged earlier, but not all. Where the recorder's clock went back, later
        arrival times are shifted forward so that they keep increasing.
        """
        topics = [self.topics[name] for name in dict.fromkeys(names) if name in self.topics]
        numbers = {topic.name: number for number, topic in enumerate(topics)}
        timing = self._timing  # Computing it sets each file's `shifts`.
        for block in in_time_order(self._pending_reads(numbers, start_ns)):
            timing.end_ns = max(timing.end_ns, int(block.arrival_ns[-1]))  # A chunk may misstate its end.
            parts = [(topic, block.take(block.channel == number)) for number, topic in enumerate(topics)]
            yield [Messages(topic, p.arrival_ns, p.data, p.start, p.size) for topic, p in parts if len(p)]

    @cached_property
    def _timing(self) -> Timing:
        clock_steps = undo_rewinds(self._files)
        spans_ns = [file.span_ns(section) for file in self._files for section in file.sections] or [(0, 0)]
        return Timing(min(start for start, _ in spans_ns), max(end for _, end in spans_ns), clock_steps)

    def _pending_reads(self, numbers: dict[str, int], start_ns: int) -> list[PendingRead]:
        """The reads that cover these topics. `numbers` maps topic names to the channel numbers to load them with."""
        pending_reads = []
        for file in self._files:
            wanted = {channel: numbers[topic.name] for channel, topic in file.channels.items() if topic.name in numbers}
            own = [pending for pending in file.pending_reads(set(wanted)) if pending.end_ns >= start_ns]
            pending_reads += [pending._replace(load=partial(self._load, file, pending, wanted)) for pending in own]
        return pending_reads

    def _load(self, file: BagFile, pending: PendingRead, numbers: dict[int, int]) -> MessageBlock:
        """Loads one read's messages, and maps their channels through `numbers`. Damage is reported, not raised."""
        try:
            loaded = pending.load()
        except (Damaged, OSError) as error:
            file.report_damage(str(error) if isinstance(error, Damaged) else f"could not be read ({error.strerror})")
            return MessageBlock.empty()
        topic = np.full(len(loaded), -1)
        for channel, number in numbers.items():
            topic[loaded.channel == channel] = number
        loaded = replace(loaded, channel=topic)
        if (topic < 0).any():
            file.report_damage("has messages that disagree with its index, which were skipped")
            loaded = loaded.take(topic >= 0)
        return _decompress_messages(loaded)


def _decompress_messages(loaded: MessageBlock) -> MessageBlock:
    """Undoes rosbag2's per-message compression. No CDR message starts with the zstd magic number."""
    if not len(loaded) or loaded.size[0] < 4 or gather(loaded.data, loaded.start[:1], "S4")[0] != ZSTD_MAGIC:
        return loaded
    import zstandard

    payloads, room, decompressor = loaded.payloads(), MAX_CHUNK_BYTES, zstandard.ZstdDecompressor()
    for index, payload in enumerate(payloads):
        with suppress(zstandard.ZstdError):  # What stays compressed is counted as malformed by the decoder.
            if 0 <= zstandard.frame_content_size(payload) <= room:
                payloads[index] = decompressor.decompress(payload)
                room -= len(payloads[index])
    return loaded.with_payloads(payloads)
