import cv2
import numpy as np

from pose_eval_ros.io.bop.writer import write_depth


def test_depths_that_are_no_measurement_are_written_as_missing_and_cost_no_precision(tmp_path):
    assert write_depth(tmp_path, 1, 0, np.array([[1.23456, np.nan, np.inf, -np.inf, -0.5, 70]])) == 0.1
    assert cv2.imread(str(tmp_path / "test/000001/depth/000000.png"), -1).tolist() == [[12346, 0, 0, 0, 0, 0]]
