"""Records raw messages to a rosbag2 MCAP bag that stays readable whenever the process dies."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.bags.parts import REPEATED
from pose_eval_ros.io.messages.definitions import SEPARATOR, definition_of
from pose_eval_ros.io.messages.raw import Messages, Topic

FLUSH_INTERVAL_S = 0.5
# The index of a file is kept in memory until it is closed, so files are split.
MAX_FILE_BYTES = 4 << 30
MAX_FILE_FLUSHES = 7200
MAX_STATIC_MESSAGES = 1000


class Lasting:
    """What a part of a recording needs from before its start: static transforms and the newest camera info."""

    def __init__(self) -> None:
        self._arrivals: dict[Topic, dict[bytes, int]] = {}

    def add(self, messages: Messages) -> None:
        topic = messages.topic
        if not len(messages):
            return
        if topic.type.endswith("/CameraInfo"):
            self._arrivals[topic] = {messages.payload(-1): int(messages.arrival_ns[-1])}
        elif "tf_static" in topic.name:
            arrivals = self._arrivals.setdefault(topic, {})
            for payload, arrival_ns in zip(messages.payloads(), messages.arrival_ns.tolist()):
                arrivals.pop(payload, None)
                arrivals[payload] = arrival_ns
                if len(arrivals) > MAX_STATIC_MESSAGES:
                    del arrivals[next(iter(arrivals))]

    def messages(self) -> list[Messages]:
        """With the times at which they arrived."""
        return [Messages.from_payloads(topic, [*kept.values()], [*kept]) for topic, kept in self._arrivals.items()]


class Recorder:
    """Writes the bag folder `path`, which must not exist or be empty.

    `write` hands its messages to the operating system at least every FLUSH_INTERVAL_S, so call it regularly,
    with nothing if nothing came. When writing fails, that call raises InputError, the bag keeps what it had,
    and later calls do nothing.
    """

    def __init__(self, path: Path | str, max_file_bytes: int = MAX_FILE_BYTES) -> None:
        self.path, self._max_file_bytes = Path(path), max_file_bytes
        self.problem = ""
        self._topics: dict[str, Topic] = {}
        self._counts: Counter[str] = Counter()
        self._files: list[dict[str, Any]] = []
        self._lasting = Lasting()
        self._flushed_s, self._flushes, self._open = time.monotonic(), 0, False
        try:
            if self.path.exists() and (not self.path.is_dir() or any(self.path.iterdir())):
                raise InputError(f"{self.path} exists already. Record to a new folder, or remove it.")
            self.path.mkdir(parents=True, exist_ok=True)
            self._start_file()
        except OSError as error:
            raise InputError(f"Cannot record to {self.path}: {error.strerror}. Choose another folder.") from None

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, batch: Sequence[Messages]) -> None:
        """Adds messages that arrived no earlier than those already written."""
        if not self._open:
            return
        try:
            self._write([messages for messages in batch if len(messages)])
        except OSError as error:
            raise self._stop(error) from None
        if time.monotonic() - self._flushed_s >= FLUSH_INTERVAL_S:
            self.flush()

    def flush(self) -> None:
        if not self._open:
            return
        try:
            self._writer.flush()
        except OSError as error:
            raise self._stop(error) from None
        self._flushed_s, self._flushes = time.monotonic(), self._flushes + 1

    def close(self) -> None:
        if not self._open:
            return
        try:
            self._finish_file()
            self._write_metadata()
        except OSError as error:
            raise self._stop(error) from None

    def _write(self, batch: list[Messages]) -> None:
        if not batch:
            return
        if self._stream.tell() >= self._max_file_bytes or self._flushes >= MAX_FILE_FLUSHES:
            self._split(min(int(messages.arrival_ns[0]) for messages in batch))
        rows: list[tuple[int, int, bytes]] = []
        for messages in batch:
            topic, arrivals, payloads = messages.topic, messages.arrival_ns.tolist(), messages.payloads()
            rows += zip(arrivals, [self._channel(topic)] * len(arrivals), payloads)
            self._counts[topic.name] += len(arrivals)
            self._lasting.add(messages)
        rows.sort(key=itemgetter(0))
        self._count_in_file(rows[0][0], rows[-1][0], len(rows))
        for arrival_ns, channel, payload in rows:
            self._writer.add_message(channel, arrival_ns, payload, arrival_ns)

    def _channel(self, topic: Topic) -> int:
        if topic not in self._channels:
            definition = topic.definition
            with contextlib.suppress(InputError):
                definition = definition or definition_of(topic.type)
            encoding = "ros2idl" if definition.startswith(f"{SEPARATOR}IDL: ") else "ros2msg" if definition else ""
            schema = self._writer.register_schema(topic.type, encoding, definition.encode())
            metadata = {"offered_qos_profiles": topic.qos, "topic_type_hash": topic.type_hash}
            self._channels[topic] = self._writer.register_channel(topic.name, topic.encoding, schema, metadata)
            self._topics[topic.name] = topic
        return self._channels[topic]

    def _split(self, now_ns: int) -> None:
        self._finish_file()
        self._start_file()
        for messages in self._lasting.messages():
            for payload, arrival_ns in zip(messages.payloads(), messages.arrival_ns.tolist()):
                self._writer.add_message(self._channel(messages.topic), now_ns, payload, arrival_ns, REPEATED)
            self._counts[messages.topic.name] += len(messages)
            self._count_in_file(now_ns, now_ns, len(messages))

    def _start_file(self) -> None:
        from mcap.writer import CompressionType, Writer

        name = f"{self.path.resolve().name}_{len(self._files)}.mcap"
        self._stream = (self.path / name).open("xb")
        # Compressing images would cost more than all the rest of the monitor.
        self._writer = Writer(self._stream, compression=CompressionType.NONE)
        self._channels: dict[Topic, int] = {}
        self._flushes, self._open = 0, True
        self._files.append({"path": name, "message_count": 0, "start_ns": 0, "end_ns": 0})
        self._writer.start("ros2", "pose_eval_ros")
        self._writer.flush()
        self._write_metadata()

    def _finish_file(self) -> None:
        self._writer.finish()
        self._stream.close()
        self._open = False

    def _count_in_file(self, first_ns: int, last_ns: int, count: int) -> None:
        file = self._files[-1]
        if not file["message_count"]:
            file["start_ns"] = first_ns
        file["end_ns"], file["message_count"] = last_ns, file["message_count"] + count

    def _stop(self, error: OSError) -> InputError:
        self._open = False
        with contextlib.suppress(OSError):
            self._stream.close()
        self.problem = (
            f"Recording to {self.path} stopped: {error.strerror}. What was written before can be scored. "
            "Free some space, or record to another disk."
        )
        return InputError(self.problem)

    def _write_metadata(self) -> None:
        import yaml

        filled = [file for file in self._files if file["message_count"]] or self._files
        information = {
            "version": 8,
            "storage_identifier": "mcap",
            **_span(filled[0]["start_ns"], filled[-1]["end_ns"], sum(self._counts.values())),
            "topics_with_message_count": [
                {"topic_metadata": _topic_metadata(topic), "message_count": self._counts[name]}
                for name, topic in self._topics.items()
            ],
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [file["path"] for file in self._files],
            "files": [
                {"path": file["path"], **_span(file["start_ns"], file["end_ns"], file["message_count"])}
                for file in self._files
            ],
            "custom_data": {},
            "ros_distro": os.environ.get("ROS_DISTRO", ""),
        }
        partial = self.path / "metadata.yaml.partial"
        partial.write_text(yaml.safe_dump({"rosbag2_bagfile_information": information}, sort_keys=False))
        partial.replace(self.path / "metadata.yaml")


def _span(start_ns: int, end_ns: int, count: int) -> dict[str, Any]:
    return {
        "starting_time": {"nanoseconds_since_epoch": start_ns},
        "duration": {"nanoseconds": end_ns - start_ns},
        "message_count": count,
    }


def _topic_metadata(topic: Topic) -> dict[str, str]:
    return {
        "name": topic.name,
        "type": topic.type,
        "serialization_format": topic.encoding,
        "offered_qos_profiles": topic.qos,
        "type_description_hash": topic.type_hash,
    }
