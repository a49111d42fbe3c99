import numpy as np
import pytest
from support import pose_texts
from support.scenario.files import pose_lines
from support.scenario.motions import swing
from support.scenario.poses import noisy

from pose_eval_ros.errors import InputError
from pose_eval_ros.io.text.pose_files import read_poses

TIMES = np.arange(0, 3, 0.1)
POSES = noisy(swing(TIMES))
NUMBERS = ["{:.4f}", "{:.9f}", "{:.18e}", "{!r}", "{:g}"]


def read(tmp_path, text, layout=None):
    (tmp_path / "poses.txt").write_text(text)
    return read_poses(tmp_path / "poses.txt", layout, 1).pose


def assert_no_cut_is_misread(tmp_path, text, layout=None, atol=0.0):
    """Wherever the last line is cut, the file is refused, or all that is read is right."""
    text = text.rstrip()
    whole, refused = read(tmp_path, text + "\n", layout), 0
    np.testing.assert_array_equal(read(tmp_path, text, layout), whole)
    for end in range(text.rfind("\n") + 2, len(text)):
        try:
            found = read(tmp_path, text[:end], layout)
        except InputError as error:
            assert "poses.txt" in str(error)
            refused += "cut short" in str(error)
        else:
            known = ~np.isnan(found).any(axis=1)
            np.testing.assert_allclose(
                found[known], whole[: len(found)][known], rtol=0, atol=atol, err_msg=text[-40:end]
            )
    return refused


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize(("header", "separator"), [("", " "), ("t,x,y,z,qx,qy,qz,qw\n", ",")])
def test_a_cut_in_the_last_number_is_refused_unless_it_changes_nothing(tmp_path, number, header, separator):
    text = header + "\n".join(pose_lines(TIMES, POSES, separator, number))
    assert assert_no_cut_is_misread(tmp_path, text, atol={"{!r}": 1e-9, "{:g}": 2e-4}.get(number, 0)) > 2


@pytest.mark.parametrize("layout", pose_texts.LAYOUTS)
def test_every_layout_is_checked(tmp_path, layout):
    make, separator, prefix = pose_texts.LAYOUTS[layout]
    text = pose_texts.joined(make((TIMES * 1e9).astype(int) + 17 * 10**17, POSES), separator)
    assert assert_no_cut_is_misread(tmp_path, text, prefix) > 2 or layout == "matrices"


@pytest.mark.parametrize("number", NUMBERS)
@pytest.mark.parametrize("last", ["", "\n9 0 0 0 0 0 0 0", "\n9 nan nan nan nan nan nan nan", "\n9 1 2 3 0 0 0.5 0"])
def test_a_whole_file_needs_no_final_newline(tmp_path, number, last):
    for seed in range(60):
        rows = pose_lines(TIMES, noisy(swing(TIMES + seed), seed=seed), number=number)[: 3 + seed % 25]
        assert len(read(tmp_path, "\n".join(rows) + last.replace("9", "1700000009"))) == len(rows) + bool(last)


def test_a_spreadsheet_may_drop_the_last_zeros(tmp_path):
    for seed in range(100):
        rows = pose_lines(TIMES[:6], noisy(swing(TIMES[:6] + seed), seed=seed).round(4), ",", "{:g}")
        assert len(read(tmp_path, "\n".join(rows))) == 6
