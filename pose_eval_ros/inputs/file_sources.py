"""Reads the config's pose files."""

from dataclasses import replace
from pathlib import Path

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.samples import InputBatch
from pose_eval_ros.inputs.routing import Router


def read_files(router: Router, bag_start_ns: int | None) -> InputBatch:
    """Reads all pose files into one batch. Files with `start: bag` are shifted by `bag_start_ns`."""
    batch = InputBatch(0)
    for feed in (feed for feed in router.feeds() if feed.is_file):
        from pose_eval_ros.io.text.pose_files import read_poses

        rows = read_poses(Path(feed.name), feed.layout, feed.rate_hz, router.instances.get(feed, 1))
        if feed.start:
            if bag_start_ns is None:
                raise InputError(
                    f"{feed.name} has start: bag, but there is no bag. Place it with time_offset_s instead."
                )
            rows = replace(rows, stamp_ns=rows.stamp_ns + bag_start_ns, arrival_ns=rows.arrival_ns + bag_start_ns)
        names = {body.name for body in rows.bodies}
        router.preview(feed, names, names)
        router.route(feed, rows, batch)
    return batch
