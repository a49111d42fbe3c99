from dataclasses import replace
from functools import partial

import numpy as np
from support.depth_scenes import CAMERA, at, box, depth_of

from pose_eval_ros.evaluation.config import Config
from pose_eval_ros.evaluation.depth.frames import DepthFrames
from pose_eval_ros.evaluation.samples import DepthFrame
from pose_eval_ros.workflows.targets import load_targets

STEP_NS = 33_000_000


def test_each_image_is_decoded_once_for_all_the_objects_in_it():
    plate, decoded = box(0.2, 0.1, 0.04), []
    poses = np.array([at(0, 0, 0.5 + 0.1 * image) for image in range(8)])
    config = Config(objects={"plate": {}}, estimators={"any": {"source": "/poses"}})
    target = replace(load_targets(config)["plate"], model=plate)

    def metres(image):
        decoded.append(image)
        return depth_of((plate, poses[image]))

    frames, images = DepthFrames(0), np.tile(np.arange(8), 3)
    frames.add([DepthFrame(image * STEP_NS, image * STEP_NS, partial(metres, image)) for image in range(8)])
    rows = {"stamp_ns": images * STEP_NS, "arrival_ns": images * STEP_NS, "wanted": images != 2}
    job = frames.job([target] * len(images), rows, poses[images], poses[images])
    frames.find_images(job, CAMERA)
    columns = job(np.arange(len(images)))
    assert decoded == [0, 1, 3, 4, 5, 6, 7]
    np.testing.assert_array_equal(columns["depth_support"].round(3), np.where(images != 2, 1, np.nan))
