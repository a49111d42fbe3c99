import numpy as np
import pytest
from support import pose_texts
from support.scenario.files import pose_lines, write_lines
from support.scenario.motions import swing
from support.scenario.poses import noisy

from pose_eval_ros import InputError, score
from pose_eval_ros.io.text.pose_files import read_poses

TIMES = np.arange(0, 10, 0.1)
RUN = pose_lines(TIMES, noisy(swing(TIMES)))


def other_run(time_s=TIMES, shift_m=0.0):
    return pose_lines(time_s, noisy(swing(time_s, [shift_m, 0, 0]), seed=1))


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (RUN + other_run(), 101),
        (RUN + other_run(TIMES + 0.037, 0.03), 101),
        (RUN[:15] + other_run(), 16),
        (RUN + other_run(TIMES[40:], 0.08), 101),
        (["# two runs", *RUN, "", *other_run(), *other_run(shift_m=0.1)], 103),
        ((RUN + other_run())[::-1], 101),
        (pose_lines(TIMES, np.zeros((100, 7))) + RUN, 101),
        ([row for run in (RUN, other_run()) for pair in zip(run, other_run(shift_m=0.3)) for row in pair], 201),
    ],
    ids=["same stamps", "other stamps", "aborted", "resumed", "three", "newest first", "one blind", "two instances"],
)
def test_a_second_run_is_refused_at_its_first_line(tmp_path, rows, line):
    with pytest.raises(InputError, match=rf"runs.txt, line {line}: the time .* a file of its own"):
        read_poses(write_lines(tmp_path / "runs.txt", rows))


ORDERS = {
    "shuffled": lambda rows, rng: list(rng.permutation(rows)),
    "reversed": lambda rows, _: rows[::-1],
    "jittered": lambda rows, rng: [rows[i] for i in np.argsort(np.arange(len(rows)) + rng.normal(0, 1, len(rows)))],
    "one very late": lambda rows, _: rows[:10] + rows[11:] + rows[10:11],
    "a late burst": lambda rows, _: rows[:11] + rows[18:50] + rows[11:18] + rows[50:],
    "parts in another order": lambda rows, _: rows[61:] + rows[:29] + rows[29:61],
    "sorted as text": lambda rows, _: sorted(rows, key=lambda row: str(int(row[8:10]) + 5)),
    "parts that overlap": lambda rows, _: rows[:60] + rows[30:],
    "written twice": lambda rows, _: rows + rows,
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("at_once", [1, 3])
def test_one_run_in_any_order_gives_all_its_poses(tmp_path, order, at_once):
    rows = [row for same in zip(*(other_run(shift_m=0.3 * index) for index in range(at_once))) for row in same]
    for seed in range(10):
        rows_as_saved = ORDERS[order](rows, np.random.default_rng(seed))
        found = read_poses(write_lines(tmp_path / "run.txt", rows_as_saved))
        assert (np.diff(found.stamp_ns) >= 0).all()
        np.testing.assert_array_equal(np.unique(found.pose, axis=0), np.unique(np.loadtxt(rows)[:, 1:], axis=0))


@pytest.mark.parametrize("workers", [2, 5])
@pytest.mark.parametrize("noise_m", [0, 0.001, [0, 0, 0.03]])
def test_frames_dealt_to_several_workers_are_one_run(tmp_path, workers, noise_m):
    rows = pose_lines(TIMES, noisy(swing(TIMES), noise_m))
    path = write_lines(tmp_path / "run.txt", [row for first in range(workers) for row in rows[first::workers]])
    np.testing.assert_array_equal(read_poses(path).pose, np.loadtxt(rows)[:, 1:])


def test_named_bodies_may_follow_one_another(tmp_path):
    rows = [f"mug {row}" for row in RUN] + [f"bowl {row}" for row in other_run(shift_m=0.3)]
    header = "name t x y z qx qy qz qw"
    assert np.bincount(read_poses(write_lines(tmp_path / "two.txt", [header, *rows])).body).tolist() == [100, 100]
    with pytest.raises(InputError, match="line 202: the time goes back"):
        read_poses(write_lines(tmp_path / "two.txt", [header, *rows, *(f"mug {row}" for row in other_run())]))


def test_the_instances_of_an_object_may_follow_one_another(tmp_path):
    frames = [
        {
            "child": name,
            "source": str(write_lines(tmp_path / f"{name}.txt", pose_lines(TIMES, swing(TIMES, [x, 0, 0])))),
        }
        for name, x in (("left", 0), ("right", 0.4))
    ]
    source = str(write_lines(tmp_path / "both.txt", RUN + other_run(shift_m=0.4)))
    config = {"objects": {"mug": {"truth": ["left", "right"]}}, "estimators": {"net": {"source": source}}}
    assert score(None, config | {"frames": frames}).records["ok"].sum() == 200


def test_two_mocap_exports_in_one_file_are_refused(tmp_path):
    text = pose_texts.joined(pose_texts.vicon(None, swing(TIMES)), ",")
    with pytest.raises(InputError, match="line 107: a second export starts"):
        read_poses(write_lines(tmp_path / "takes.csv", [text, text]))
    first, second = (pose_texts.motive(None, swing(TIMES + start)) for start in (0, 3))
    with pytest.raises(InputError, match="line 108: the time goes back"):
        read_poses(write_lines(tmp_path / "takes.csv", map(",".join, first + second[7:])))
