"""Seeded damage to messages, bags and pose files, under a memory cap. Each input must be read or refused."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from benchmarks import bag_inputs as inputs
from benchmarks.harness import Row, duration
from pose_eval_ros.errors import InputError
from pose_eval_ros.io.bags.bag import Bag
from pose_eval_ros.io.messages.decoder import Decoder
from pose_eval_ros.io.messages.raw import Messages
from pose_eval_ros.io.text.pose_files import read_poses

MEMORY_CAP_BYTES = 2 << 30
AWKWARD = [
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\0\0\0\x10",
    b"\n",
    b",",
    b"e99",
    b'"',
    b"nan",
    b"-",
]


def run(options):
    with ProcessPoolExecutor(
        1, get_context("spawn"), resource.setrlimit, (resource.RLIMIT_AS, (MEMORY_CAP_BYTES,) * 2)
    ) as pool:
        for study in (messages, bags, pose_files):
            yield pool.submit(survive, study, options).result()


def survive(study, options):
    rng, crashes, times = np.random.default_rng(options.seed), [], []
    for sample, read in study(options):
        for _ in range(3000 if options.full else 200):
            start = time.process_time()
            try:
                read(damaged(sample, rng))
            except InputError:
                pass
            except Exception as error:
                crashes.append(repr(error))
            times.append(time.process_time() - start)
    work, result = (
        f"{len(times):,} damaged {study.__name__.replace('_', ' ')}",
        f"{len(crashes)} crashes {' '.join(crashes[:1])}",
    )
    return Row(work, f"slowest {duration(max(times))}", "", result.strip(), "none", not crashes)


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at = int(len(data) * rng.random() ** 2)  # Headers are at the start.
        new = AWKWARD[rng.integers(len(AWKWARD))] if rng.random() < 0.6 else rng.bytes(1)
        data[at : at + rng.choice([len(new), len(new), len(new), 0, 9, len(data)])] = new
    return bytes(data)


def messages(options):
    for kind in inputs.KINDS:
        sample = next(inputs.slices(1, options.seed, kind))[0]
        decoder = Decoder(sample.topic)
        yield sample.payload(0), lambda data, d=decoder: d.poses(Messages.from_payloads(d.topic, [0], [data]))


def bags(options):
    path = options.scratch / "damaged"

    def read(data):
        path.write_bytes(data)
        with Bag(path) as bag:
            return bag.counts, [Decoder(part.topic).poses(part) for block in bag.read(bag.topics) for part in block]

    for storage in ("mcap", "zstd", "sqlite", "ros1"):
        sample, parts = options.scratch / storage, inputs.slices(1, options.seed)
        inputs.write_mcap(sample, parts) if storage == "mcap" else inputs.write_with_rosbags(sample, parts, storage)
        file = sample if sample.is_file() else next(file for file in sample.iterdir() if file.suffix != ".yaml")
        yield file.read_bytes(), read


def pose_files(options):
    path = options.scratch / "damaged.txt"
    for layout, sample in inputs.write_pose_files(options.scratch, 100, options.seed):
        prefix = layout if layout in ("kitti", "rbot") else None
        if sample.is_file():
            lines = sample.read_bytes().splitlines(keepends=True)[:9]
            yield b"".join(lines), lambda data, prefix=prefix: (path.write_bytes(data), read_poses(path, prefix, 100))
