"""The record store. The reference is the plain concatenation of what was added."""

import os
import pickle
import shutil
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest

from pose_eval_ros import tables
from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.io import record_store
from pose_eval_ros.io.record_batches import encode_batch
from pose_eval_ros.io.record_store import RecordStore
from pose_eval_ros.tables import LazyTable, concatenate, text


def parts(count=12, most_rows=90):
    random = np.random.default_rng(0)
    for number, rows in enumerate(random.integers(0, most_rows, count)):
        part = {
            "run": np.full(rows, number // 5),
            "estimator": text("net", rows),
            "object": random.choice(np.array(["mug", "", "böx\udcff"], object), rows),
            "ok": random.random(rows) < 0.5,
            "zero": random.choice([0.0, -0.0], rows),
            "truth": random.normal(size=(rows, 7)),
        }
        yield part | ({"vsd": random.random(rows), "note": text("late", rows)} if number == 7 else {})


def stored(parts, *arguments, **options):
    store = RecordStore(*arguments, **options)
    for part in parts:
        store.add_records(part)
    return store.tables().records


def output(number, rows=2):
    records = {
        "estimator": text("net", rows),
        "object": text("mug", rows),
        "stamp_ns": np.full(rows, number),
        "truth": np.full((rows, 7), 1.0 * number),
    }
    records |= {"vsd": np.full(rows, 0.5)} if number % 300 == 299 else {}
    return Output([records], [{"start_ns": np.array([number])}] * (number % 7 == 0))


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(record_store, "ROWS_IN_MEMORY", 60)
    monkeypatch.setattr(record_store, "LIVE_ROWS_IN_MEMORY", 40)
    monkeypatch.setattr(record_store, "LIVE_BATCH_ROWS", 5)
    monkeypatch.setattr(record_store, "MAX_SMALL_TABLES", 4)
    monkeypatch.setattr(tables, "BLOCK_ROWS", 25)
    monkeypatch.setattr(tables, "LONG_RANGE_ROWS", 3)


def test_any_rows_read_as_from_the_joined_table(small, tmp_path):
    lazy, joined = stored(parts(), tmp_path / "not" / "yet", by_track=False), concatenate(list(parts()))
    assert isinstance(lazy, LazyTable) and not list(tmp_path.iterdir())
    random = np.random.default_rng(1)
    choices = [slice(None), slice(55, 130), slice(9, 3), slice(None, None, -2), np.arange(0, 200, 7), np.empty(0, int)]
    choices += [random.integers(-200, 200, (5, 30)), joined["ok"], slice(3, 4), np.array([[4, 2], [2, 3]])]
    for rows in choices:
        np.testing.assert_equal(dict(tables.take(lazy, rows)), tables.take(joined, rows))
        twice = [tables.take(tables.take(table, rows), slice(1, None)) for table in (lazy, joined)]
        np.testing.assert_equal(dict(twice[0]), twice[1])
    np.testing.assert_equal(pickle.loads(pickle.dumps(lazy)), joined)
    assert lazy["zero"].tobytes() == joined["zero"].tobytes()
    assert {name: values.dtype for name, values in lazy.items()} == {name: it.dtype for name, it in joined.items()}


@pytest.mark.parametrize("live", [False, True])
def test_each_tracks_rows_are_together_and_keep_their_order(small, live):
    lazy, joined = stored(parts(), live=live), concatenate(list(parts()))
    assert (lazy["object"][1:] != lazy["object"][:-1]).sum() == 2
    for (name,), rows in tables.groups(lazy, "object"):
        np.testing.assert_equal(dict(rows), tables.take(joined, joined["object"] == name))
    by_run = tables.sorted_by(lazy, ["run", "object"], lambda key: key)
    order = sorted(range(len(joined["run"])), key=lambda row: (joined["run"][row], joined["object"][row]))
    np.testing.assert_equal(dict(by_run), tables.take(joined, np.array(order)))


def test_arrow_itself_reads_a_batch():
    table = {"run": np.zeros(2, int), "status": np.array(["a", "b"], object), "truth": np.arange(14.0).reshape(2, 7)}
    content = pa.BufferReader(encode_batch(table, 0)[24:])
    constant, varying = (pa.ipc.open_stream(content).read_all().to_pydict() for _ in range(2))
    assert (constant, varying) == ({"run": [0]}, {"status": ["a", "b"], "truth": table["truth"].tolist()})


def test_a_snapshot_keeps_what_was_added_until_then(small, tmp_path):
    store, outputs = RecordStore(tmp_path, live=True), [output(number) for number in range(700)]
    for number, one in enumerate(outputs):
        store.add(one)
        if number == 200:
            early = pickle.loads(pickle.dumps(store.snapshot()))
    for found, count in ((early.tables(), 201), (store.snapshot().tables(), 700)):
        np.testing.assert_equal(dict(found.records), concatenate([one.records[0] for one in outputs[:count]]))
        np.testing.assert_equal(found.timeline, {"start_ns": np.arange(0, count, 7)})
        assert found.events == {}
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("live", [False, True])
def test_a_long_run_is_not_held_in_memory(monkeypatch, live):
    monkeypatch.setattr(record_store, "ROWS_IN_MEMORY", 4000)
    monkeypatch.setattr(record_store, "LIVE_ROWS_IN_MEMORY", 4000)
    tracemalloc.start()
    lazy = stored(parts(300, 2000), live=live)
    tracks = dict(tables.groups(tables.sorted_by(lazy, ["object"], lambda key: key), "object"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(tracks) == 3 and peak < lazy["truth"].nbytes / 5


def test_offline_what_the_disk_cannot_take_stays_in_memory(small, monkeypatch):
    write = os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda fd, data, at: write(fd, data[: max(15_000 - at, 0)], at))
    monkeypatch.setattr(record_store, "RESERVE_ROWS", 0)
    np.testing.assert_equal(dict(stored(parts(), by_track=False)), concatenate(list(parts())))


def test_the_last_of_the_disk_is_left_to_the_robot(small, tmp_path, monkeypatch):
    monkeypatch.setattr(record_store, "LEFT_FREE_BYTES", 2 * shutil.disk_usage(tmp_path).total)
    store = RecordStore(tmp_path, live=True)
    store.add(output(1, rows=50))
    assert store.snapshot().end == 0 and "No space" in store.problem


def test_live_a_full_disk_first_waits_in_memory_and_then_says_what_was_lost(small, tmp_path, monkeypatch):
    store, write = RecordStore(tmp_path, live=True), os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda fd, data, at: write(fd, data[:100], at))
    monkeypatch.setattr(record_store, "RESERVE_ROWS", 600)
    for number in range(300):
        store.add(output(number))
    assert "No space" in store.problem and not store.findings()
    assert len(store.snapshot().tables().records["stamp_ns"]) == 600

    store.add(output(301))
    assert "2 records are missing" in store.findings()[0].message
    monkeypatch.setattr(os, "pwrite", write)
    for number in range(302, 330):
        store.add(output(number))
    records, timeline, *_ = store.snapshot().tables()
    assert not store.problem and store.lost_records <= 8
    resumed = 301 + store.lost_records // 2
    assert records["stamp_ns"][::2].tolist() == [*range(300), *range(resumed, 330)]
    assert timeline["start_ns"].tolist() == list(range(0, 330, 7))
