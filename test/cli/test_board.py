import re

import numpy as np
import pytest
import yaml
from support.commands import pose_eval, refusal
from support.printed import PIXELS_PER_M, drawing

from pose_eval_ros.evaluation.config import Frame


def printed(pdf, shape):
    """The page's rectangles as an image about the pattern's centre, taking a point as 1/72 inch."""
    points_per_unit = float(re.search(r"stream\n(\S+) 0 0 ", pdf)[1])
    scale = points_per_unit / 72 * 0.0254 * PIXELS_PER_M
    image = np.full(shape, 255, np.uint8)
    for x, y, width, height in np.array(re.findall(r"^(\S+) (\S+) (\S+) (\S+) re$", pdf, re.M), float) * scale:
        left, top = shape[1] / 2 + x, shape[0] / 2 - y - height
        image[round(top) : round(top + height), round(left) : round(left + width)] = 0
    return image


@pytest.mark.parametrize(
    "options",
    [
        ("--dictionary", "DICT_5X5_1000", "--square-mm", 35, "--marker-mm", 28, "--id", 40),
        ("--dictionary", "DICT_4X4_50", "--squares", "8x4", "--square-mm", 32, "--paper", "Letter"),
        ("--dictionary", "DICT_APRILTAG_36h11", "--marker", "--marker-mm", 400, "--id", 5, "--paper", "fit"),
    ],
)
def test_the_page_is_opencvs_pattern_of_the_printed_config_at_true_size(tmp_path, options):
    (edge,) = yaml.safe_load(pose_eval("board", tmp_path / "plate.pdf", *options).stdout)["frames"]
    expected = drawing(Frame(**edge).fiducial)
    assert edge["child"] == "plate"
    assert np.mean(printed((tmp_path / "plate.pdf").read_text(), expected.shape) != expected) < 0.001


def test_refusals_leave_everything_as_it_was(tmp_path):
    page = tmp_path / "board.pdf"
    assert "does not fit on a4" in refusal("board", page, "--square-mm", 60)
    assert "5x7" in refusal("board", page, "--squares", "five")
    assert "APRILTAG_36H11" in refusal("board", page, "--dictionary", "tag36h1")
    assert not page.exists()
    page.write_text("mine")
    assert "never replaced" in refusal("board", page, "--overwrite")
    assert page.read_text() == "mine"
