import pickle
import resource
import signal
import tracemalloc

import numpy as np
import pytest

from pose_eval_ros import tables
from pose_eval_ros.io import spool
from pose_eval_ros.io.spool import Spool
from pose_eval_ros.tables import LazyTable, concatenate, text


def parts(count=12, most_rows=90):
    random = np.random.default_rng(0)
    for number, rows in enumerate(random.integers(0, most_rows, count)):
        part = {
            "run": np.full(rows, number // 5),
            "object": random.choice(np.array(["mug", "", "böx"], object), rows),
            "frame": text("camera", rows),
            "ok": random.random(rows) < 0.5,
            "truth": random.normal(size=(rows, 7)),
        }
        yield part | ({"vsd": random.random(rows), "note": text("late", rows)} if number == 7 else {})


def spooled(parts, *arguments):
    rows = Spool(*arguments)
    for part in parts:
        rows.add(part)
    return rows.table()


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(spool, "BATCH_ROWS", 60)
    monkeypatch.setattr(tables, "BLOCK_ROWS", 25)


def test_any_rows_read_as_from_the_joined_table(small, tmp_path):
    lazy, joined = spooled(parts(), tmp_path / "not" / "yet"), concatenate(list(parts()))
    assert isinstance(lazy, LazyTable) and not list(tmp_path.iterdir())
    random = np.random.default_rng(1)
    choices = [slice(None), slice(55, 130), slice(9, 3), slice(None, None, -2), np.arange(0, 200, 7), np.empty(0, int)]
    choices += [random.integers(-200, 200, (5, 30)), joined["ok"]]
    for rows in choices:
        np.testing.assert_equal(dict(tables.take(lazy, rows)), tables.take(joined, rows))
        twice = [tables.take(tables.take(table, rows), slice(1, None)) for table in (lazy, joined)]
        np.testing.assert_equal(dict(twice[0]), twice[1])
    np.testing.assert_equal(pickle.loads(pickle.dumps(lazy)), joined)


def test_rows_that_are_moved_together_keep_their_order(small):
    lazy, joined = spooled(parts(), None, ["object"]), concatenate(list(parts()))
    found = dict(tables.groups(lazy, "object"))
    assert len(found) == 3
    for (name,), rows in found.items():
        np.testing.assert_equal(dict(rows), tables.take(joined, joined["object"] == name))


def test_what_the_disk_cannot_take_stays_in_memory(small):
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, limits[1]))
    try:
        lazy = spooled(parts())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    np.testing.assert_equal(dict(lazy), concatenate(list(parts())))


def test_a_long_table_is_not_held(monkeypatch):
    monkeypatch.setattr(spool, "BATCH_ROWS", 4000)
    tracemalloc.start()
    lazy = spooled(parts(200, 2000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < lazy["truth"].nbytes / 5
