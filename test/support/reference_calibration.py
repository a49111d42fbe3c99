"""Judges a calibration against the planted offsets, and against OpenCV's hand-eye solver."""

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from support.scenario.poses import matrix, to_matrix


def distance(pose, expected):
    """Millimetres and degrees between a pose and a matrix."""
    difference = np.linalg.inv(expected) @ to_matrix(np.asarray(pose))
    return 1e3 * np.linalg.norm(difference[:3, 3]), np.degrees(Rotation.from_matrix(difference[:3, :3]).magnitude())


def as_pose(entry):
    return np.array([*entry["xyz"], *entry["quat_xyzw"]])


def covered(entry, expected):
    """Whether each of a fitted pose's six intervals holds the right value."""
    fitted = to_matrix(as_pose(entry))
    turn = Rotation.from_matrix(expected[:3, :3] @ fitted[:3, :3].T).as_rotvec()
    misses = np.abs([*(expected - fitted)[:3, 3], *np.degrees(turn)])
    return list(misses < [*entry["xyz_ci95_m"], *entry["rotation_ci95_deg"]])


def shah_held_out_mm(truth_file, estimate_file, time_s=0.0):
    """OpenCV's median miss over five contiguous folds, in the better of the two ways to hand it the poses."""
    import cv2

    truth, estimate = (np.loadtxt(path, delimiter=",") for path in (truth_file, estimate_file))
    truth = truth[np.unique(truth[:, 0], return_index=True)[1]]
    estimate = estimate[(estimate[:, 0] + time_s >= truth[0, 0]) & (estimate[:, 0] + time_s <= truth[-1, 0])]
    at = estimate[:, 0] + time_s
    xyz = np.transpose([np.interp(at, truth[:, 0], truth[:, axis]) for axis in (1, 2, 3)])
    seen, true = to_matrix(estimate[:, 1:]), matrix(Slerp(truth[:, 0], Rotation.from_quat(truth[:, 4:]))(at), xyz)
    fold = np.arange(len(at)) * 5 // len(at)

    def misses(index, inverted):
        sides = [np.linalg.inv(side[fold != index]) if inverted else side[fold != index] for side in (seen, true)]
        parts = [list(part.copy()) for side in sides for part in (side[:, :3, :3], side[:, :3, 3:])]
        found = cv2.calibrateRobotWorldHandEye(*parts, method=cv2.CALIB_ROBOT_WORLD_HAND_EYE_SHAH)
        x, z = (np.vstack([np.hstack(found[start : start + 2]), [0, 0, 0, 1]]) for start in (0, 2))
        world, body = (x, np.linalg.inv(z)) if inverted else (z, np.linalg.inv(x))
        return np.linalg.norm((world @ true[fold == index] @ body - seen[fold == index])[:, :3, 3], axis=1)

    return 1e3 * min(np.median(np.concatenate([misses(index, way) for index in range(5)])) for way in (False, True))
