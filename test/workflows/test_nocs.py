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


def test_the_order_of_rows_with_equal_scores_does_not_change_the_ap(tmp_path):
    truth = [row(image, "laptop") for image in range(4)]
    estimates = [row(image, "laptop", x, last=1) for x in (0, 0.5, 1) for image in range(4)]
    for rows in (estimates, estimates[::-1]):
        assert score(tmp_path, rows, truth)["iou_50"] == pytest.approx(1 / 3)  # All found, by one row in three.


def boxes(values, images=range(30), category="laptop"):
    return [",".join(map(str, [image, category, *numbers])) for image, numbers in zip(images, values)]


@pytest.mark.parametrize(
    ("change", "codes"),
    [
        (lambda v: v, []),
        (lambda v: v[::-1], []),
        (lambda v: v[:, [0, 1, 2, 6, 3, 4, 5, 7, 8, 9]], ["quaternion_order"]),
        (lambda v: v * [1, 1, 1, -1, -1, -1, 1, 1, 1, 1], ["transposed"]),
        (lambda v: v * [1000, 1000, 1000, 1, 1, 1, 1, 1, 1, 1], ["units"]),
        (lambda v: v * [1, -1, -1, 1, 1, 1, 1, 1, 1, 1], ["camera_axes"]),
        (lambda v: v * [1, 1, 1, 1, 1, 1, 1, 0.5, 0.5, 0.5], ["box_size"]),
    ],
    ids=["right", "bad", "wxyz", "conjugate", "millimetres", "OpenGL", "half sizes"],
)
def test_boxes_in_another_convention_get_a_finding(tmp_path, change, codes):
    rng = np.random.default_rng(0)
    true = np.hstack([rng.normal((0, 0, 1), 0.2, (30, 3)), rng.normal(size=(30, 4)), rng.uniform(0.1, 0.2, (30, 3))])
    summary = score(tmp_path, boxes(np.column_stack([change(true), rng.random(30)])), boxes(true))
    assert [finding["code"] for finding in summary["findings"]] == codes


def test_other_images_numbered_categories_and_missing_scores_get_a_finding(tmp_path):
    summary = score(tmp_path, [row(0, "1", last="nan"), row(7, "1", last=1)], [row(0, "1")])
    assert [finding["code"] for finding in summary["findings"]] == ["unknown_image", "symmetry_assumed", "no_score"]
