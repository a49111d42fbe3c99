import numpy as np
import pytest
from support.scenario.files import pose_lines, write_lines
from support.scenario.motions import swing
from support.scenario.poses import noisy

from pose_eval_ros import InputError, score
from pose_eval_ros.io.text.pose_files import read_poses

TIMES = np.arange(0, 4, 0.1)
POSE = "time,x,y,z,qx,qy,qz,qw"
NEAR, FAR = (pose_lines(TIMES, noisy(swing(TIMES, [x, 0, 0])), ",") for x in (0, 0.3))


def table(tmp_path, headings, near, far=None):
    """Two bodies' rows in turn, or one's, after the given cells."""
    rows = [f"{near},{row}" for row in NEAR]
    if far is not None:
        rows = [row for pair in zip(rows, (f"{far},{row}" for row in FAR)) for row in pair]
    return write_lines(tmp_path / "poses.csv", [f"{headings},{POSE}", *rows])


def names(path, *options):
    return [body.name for body in read_poses(path, *options).bodies]


@pytest.fixture
def truth(tmp_path):
    time_s = np.arange(0, 4, 0.02)
    return str(write_lines(tmp_path / "truth.txt", pose_lines(time_s, swing(time_s))))


@pytest.mark.parametrize(
    ("headings", "near", "far", "expected"),
    [
        *((heading, "mug", "bowl", ["mug", "bowl"]) for heading in ("Name", "object", "RigidBodyName", "LABEL")),
        *((heading, "4", "11", ["4", "11"]) for heading in ("id", "marker_id", "obj_id", "TagID", "class_id")),
        ("tag_id", "4.0", "1.100000e+01", ["4", "11"]),
        ("name", '"red, tall mug"', " bowl ", ["red, tall mug", "bowl"]),
        ("header.frame_id,child_frame_id", "cam,/mug", "cam,/bowl", ["mug", "bowl"]),
        ("class,tag_id", "tag36h11,4", "tag36h11,11", ["4", "11"]),
        ("frame_id", "mug", "bowl", ["mug", "bowl"]),
        ("frame_id,child_frame_id", "left,mug", "right,mug", ["mug:left", "mug:right"]),
        ("subject,segment", "arm,wrist", "arm,elbow", ["arm:wrist", "arm:elbow"]),
    ],
)
def test_a_column_of_names_separates_bodies(tmp_path, headings, near, far, expected):
    rows = read_poses(table(tmp_path, headings, near, far))
    assert [body.name for body in rows.bodies] == expected
    for index, own in enumerate((NEAR, FAR)):
        np.testing.assert_array_equal(rows.pose[rows.body == index], np.loadtxt(own, delimiter=",")[:, 1:])


@pytest.mark.parametrize(("heading", "cell"), [("id", "{}"), ("name", "image_{}.png"), ("frame_id", "{}")])
@pytest.mark.parametrize("at_once", [1, 2])
def test_a_counter_or_an_images_name_is_no_body(tmp_path, heading, cell, at_once):
    rows = [f"{cell.format(index)},{row}" for index, same in enumerate(zip(NEAR, FAR)) for row in same[:at_once]]
    assert names(write_lines(tmp_path / "poses.csv", [f"{heading},{POSE}", *rows])) == [""]


def test_one_body_is_picked_by_name_and_several_are_never_merged(tmp_path, truth):
    path = table(tmp_path, "marker_id", "4", "11")
    records = score(truth=truth, estimate=f"{path}#4").records
    assert len(records["ok"]) == records["ok"].sum() == len(TIMES)
    for sources in ({"truth": truth, "estimate": path}, {"truth": path, "estimate": truth}):
        with pytest.raises(InputError, match="several bodies: '11', '4'"):
            score(**sources)


@pytest.mark.parametrize("entry", [{}, {"labels": ["025_mug"]}])
def test_a_file_of_one_body_needs_no_name_in_the_config(tmp_path, truth, entry):
    estimators = {"net": {"source": str(table(tmp_path, "child_frame_id", "tag36h11:0"))}}
    config = {"objects": {"mug": entry}, "estimators": estimators, "frames": [{"child": "mug", "source": truth}]}
    assert score(None, config).records["ok"].sum() == len(TIMES)


def test_with_no_times_each_body_counts_its_own_frames(tmp_path):
    rows = ["body,x,y,z,qx,qy,qz,qw", *["1,1,2,3,0,0,0,1", "2,4,5,6,0,0,0,1"] * 3]
    found = read_poses(write_lines(tmp_path / "poses.csv", rows), rate_hz=10)
    assert (found.stamp_ns // 10**8).tolist() == [0, 0, 1, 1, 2, 2]
    assert found.pose[found.body == 1, 0].tolist() == [4, 4, 4]
    with pytest.raises(InputError, match=r"unequal numbers of rows for '1', '2'.*column `frame`"):
        read_poses(write_lines(tmp_path / "poses.csv", rows + rows[1:2] * 2), rate_hz=10)


@pytest.mark.parametrize("heading", ["id", "track_id"])
def test_an_id_beside_the_name_is_a_track_and_the_score_is_read(tmp_path, heading):
    rows = read_poses(table(tmp_path, f"label,{heading},Confidence", "mug,1,0.9", "mug,2,0.25"))
    assert (rows.track_id[:2].tolist(), rows.score[:2].tolist()) == (["1", "2"], [0.9, 0.25])


@pytest.mark.parametrize(("heading", "yes", "no"), [("valid", "1", "0"), ("Tracked", "True", "FALSE")])
def test_a_pose_that_is_marked_invalid_is_a_gap(tmp_path, heading, yes, no):
    rows = [f"{row},{no if index % 4 == 3 else yes}" for index, row in enumerate(NEAR)]
    found = read_poses(write_lines(tmp_path / "poses.csv", [f"{POSE},{heading}", *rows]))
    assert np.flatnonzero(np.isnan(found.pose[:, 6])).tolist() == list(range(3, len(TIMES), 4))


def test_later_messages_with_more_transforms_than_the_header_are_not_dropped(tmp_path):
    fields = ["child_frame_id", *(f"translation.{axis}" for axis in "xyz"), *(f"rotation.{axis}" for axis in "xyzw")]
    header = ",".join(["%time", *(f"field.transforms0.{name}" for name in fields)])
    transform = ",mug,1,2,3,0,0,0,1"
    rows = [header, f"1700000000000000000{transform}", f"1700000000100000000{transform * 2}"]
    assert names(write_lines(tmp_path / "tf.csv", rows[:2])) == ["mug"]
    with pytest.raises(InputError, match="line 3: it has more poses than the header names"):
        read_poses(write_lines(tmp_path / "tf.csv", rows))
