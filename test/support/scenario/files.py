"""Writes bags and pose files without the product's recorder or writers. Each function returns the path."""

from decimal import Decimal

from support import traffic
from support.scenario.motions import glide
from support.scenario.times import EPOCH_NS, EPOCH_S, ns


def write_bag(path, topics):
    """An MCAP bag of a dict of topics."""
    rows, silent = [], []
    for name, (kind, messages) in topics.items():
        short_name = kind.replace("/msg/", "/")
        rows += [(arrival_ns, name, short_name, payload) for arrival_ns, payload in messages]
        if not messages:
            silent.append((name, short_name))
    return traffic.write_bag(path, rows, silent=silent)


def write_tum(path, time_s, pose=None, epoch_s=EPOCH_S):
    """With exact stamps and poses. Poses that are left out follow `glide`."""
    stamp_ns, pose = ns(time_s) - EPOCH_NS + epoch_s * 10**9, glide(time_s) if pose is None else pose
    rows = zip(stamp_ns.tolist(), pose.tolist())
    return write_lines(path, (f"{Decimal(stamp).scaleb(-9):f} {' '.join(map(repr, row))}" for stamp, row in rows))


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def pose_lines(time_s, pose, separator=" ", number="{:.6f}"):
    """The lines of a pose file with rounded numbers, for a test to rearrange or damage before `write_lines`."""
    return [separator.join([f"{EPOCH_S + at:.4f}", *map(number.format, row)]) for at, row in zip(time_s, pose.tolist())]
