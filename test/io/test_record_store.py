import os
import shutil
import tracemalloc

import numpy as np

from pose_eval_ros.evaluation.records import Output
from pose_eval_ros.io import record_store, spool
from pose_eval_ros.io.record_store import RecordStore
from pose_eval_ros.tables import concatenate, text


def output(number, rows=2):
    records = {
        "stamp_ns": np.full(rows, number),
        "status": text("scored", rows),
        "truth": np.full((rows, 7), 1.0 * number),
    }
    records |= {"vsd": np.full(rows, 0.5)} if number % 300 == 299 else {}
    return Output([records], [{"start_ns": np.array([number])}] * (number % 7 == 0))


def test_it_gives_back_what_was_added_also_midway(tmp_path):
    store, outputs = RecordStore(tmp_path / "not" / "yet"), [output(number) for number in range(700)]
    for number, one in enumerate(outputs):
        store.add(one)
        if number == 200:
            early = store.snapshot()
    for tables, count in ((early.tables(), 201), (store.snapshot().tables(), 700)):
        np.testing.assert_equal(tables[0], concatenate([one.records[0] for one in outputs[:count]]))
        np.testing.assert_equal(tables[1], {"start_ns": np.arange(0, count, 7)})
        assert tables[2] == {}
    assert not list(tmp_path.iterdir())
    store.close()


def test_memory_is_flat_over_a_day_of_records(tmp_path):
    store = RecordStore(tmp_path)
    tracemalloc.start()
    for number in range(24 * 60):
        store.add(output(number, rows=30 * 60 // 4))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < store.snapshot().end / 10
    store.close()


def test_the_last_of_the_disk_is_left_to_the_robot(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "LEFT_FREE_BYTES", 2 * shutil.disk_usage(tmp_path).total)
    store = RecordStore(tmp_path)
    store.add(output(1))
    assert store.snapshot().end == 0 and "No space" in store.problem
    store.close()


def test_a_full_disk_first_waits_in_memory_and_then_says_what_was_lost(tmp_path, monkeypatch):
    store, write = RecordStore(tmp_path), os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda fd, data, at: write(fd, data[:100], at))
    for number in range(300):
        store.add(output(number))
    assert "No space" in store.problem
    assert len(store.snapshot().tables()[0]["stamp_ns"]) == 600
    assert not store.findings()

    monkeypatch.setattr(record_store, "RESERVE_BYTES", 0)
    store.add(output(301))
    store.snapshot()
    monkeypatch.setattr(os, "pwrite", write)
    store.add(output(302))
    records, timeline, *_ = store.snapshot().tables()
    assert records["stamp_ns"][-4:].tolist() == [299, 299, 302, 302]
    assert timeline["start_ns"][-1] == 301
    assert not store.problem
    assert "2 records are missing" in store.findings()[0].message
    store.close()
