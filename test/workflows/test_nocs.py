import numpy as np
import pytest

from pose_eval_ros.errors import InputError
from pose_eval_ros.workflows.nocs import nocs

COLUMNS = "image,category,x,y,z,qx,qy,qz,qw,size_x,size_y,size_z"


def row(image, category, x=0.0, about_y_deg=0.0, last=None, size="0.1,0.2,0.06"):
    half = np.radians(about_y_deg) / 2
    return f"{image},{category},{x},0,1,0,{np.sin(half)},0,{np.cos(half)},{size}" + ("" if last is None else f",{last}")


def score(folder, estimates, truth, more=""):
    (folder / "estimates.csv").write_text("\n".join([f"{COLUMNS},score", *estimates]))
    (folder / "truth.csv").write_text("\n".join([COLUMNS + more, *truth]))
    return nocs(folder / "estimates.csv", folder / "truth.csv").summary


def test_a_worked_case_with_a_duplicate_a_near_miss_and_an_invalid_pose(tmp_path):
    truth = [*(row(f"000{image}", "laptop") for image in range(4)), row(0, "camera", 0.5)]
    estimates = [
        row(0, "Laptop", last=0.9),
        row(0, "laptop", last=0.8),
        row(1, "laptop", 0.03, last=0.7),  # An IoU of 7/13.
        row(2, "laptop", "nan", last=0.6),
        row(2, "teapot", last=1),
    ]
    summary = score(tmp_path, estimates, truth)
    laptop = summary["categories"]["laptop"]
    assert [laptop[name] for name in ("iou_50", "5deg_5cm", "iou_75", "5deg_2cm")] == pytest.approx(
        [5 / 12, 5 / 12, 0.25, 0.25]
    )
    assert summary["iou_50"] == pytest.approx(5 / 24)
    assert summary["counts"] == {"targets": 5, "submitted": 5, "invalid": 1}
    assert "teapot" in summary["findings"][0]["message"]


@pytest.mark.parametrize(
    ("category", "axis", "found"),
    [("can", None, 1), ("mug", None, 0), ("mug", "Y", 1), ("can", "none", 0), ("can", "z", 0)],
)
def test_a_turn_about_the_symmetry_axis_is_free(tmp_path, category, axis, found):
    summary = score(tmp_path, [row(0, category, 0, 77, 1)], [row(0, category, last=axis)], ",symmetry" if axis else "")
    assert summary["iou_75"] == summary["5deg_2cm"] == found


def test_no_estimates_score_zero(tmp_path):
    assert score(tmp_path, [], [row(0, "can")])["iou_25"] == 0


@pytest.mark.parametrize(
    ("estimate", "true", "cause"),
    [
        (row(0, "can", "left", last=1), row(0, "can"), "line 2: 'left' is not a number"),
        (row(0, "can", last=1, size="100,200,60"), row(0, "can"), "in metres"),
        (row("a.png", "can", last=1), row("a", "can"), "share no image"),
        (row(0, "4", last=1), row(0, "can"), "share no category"),
        (row(0, "can", last=1), row(0, "can", size="0.1,0,0.1"), "truth.csv, line 2"),
        (row(0, "can", last=1), "", "no true instances"),
    ],
)
def test_tables_that_cannot_be_scored_are_refused(tmp_path, estimate, true, cause):
    with pytest.raises(InputError, match=cause):
        score(tmp_path, [estimate], [true])
