"""Poses as the rows of each layout of file, with rotations converted by SciPy."""

from decimal import Decimal

import numpy as np
from scipy.spatial.transform import Rotation

RATE_HZ = 100
EUROC_HEADER = "#timestamp [ns], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []"


def cells(*parts):
    return ["" if np.isnan(value) else f"{value:.10f}" for part in parts for value in np.ravel(part)]


def matrix(pose):
    return np.vstack([np.column_stack([Rotation.from_quat(pose[3:]).as_matrix(), pose[:3]]), [0, 0, 0, 1]])


def tum(stamps_ns, poses):
    rows = [[f"{Decimal(int(at)).scaleb(-9):.9f}", *cells(pose)] for at, pose in zip(stamps_ns, poses)]
    return [["# timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw"], *rows]


def euroc(stamps_ns, poses):
    rows = [[str(at), *cells(pose[[0, 1, 2, 6, 3, 4, 5]], [1, 2, 3])] for at, pose in zip(stamps_ns, poses)]
    return [[*EUROC_HEADER.split(","), *(f" v_RS_R_{axis} [m s^-1]" for axis in "xyz")], *rows]


def kitti(_, poses):
    return [cells(matrix(pose)[:3]) for pose in poses]


def rbot(_, poses):
    names = [f"r{row}{column}" for row in "123" for column in "123"]
    return [[*names, "tx", "ty", "tz"], *(cells(matrix(pose)[:3, :3], pose[:3] * 1000) for pose in poses)]


def matrices(_, poses):
    return [cells(row) for pose in poses for row in matrix(pose)]


def _each(poses, width, convert):
    """A row of cells for each pose, blank for a gap."""
    return [[""] * width if np.isnan(pose).any() else cells(*convert(pose)) for pose in poses]


def motive(_, poses, rotation="Quaternion"):
    """The body `mug`, after a still body and a marker."""

    def turn(pose):
        if rotation == "Quaternion":
            return pose[3:]
        angles = Rotation.from_quat(pose[3:]).as_euler(rotation, degrees=True)
        return [angles[rotation.index(axis)] for axis in "XYZ"]

    axes = [*"XYZW"[: 4 if rotation == "Quaternion" else 3], *"XYZ"]
    quantities, width = ["Rotation"] * (len(axes) - 3) + ["Position"] * 3, len(axes)
    still = cells(turn(np.array([0, 0, 0, 0, 0, 0, 1.0])), [1, 2, 3], [4, 5, 6])
    rows = _each(poses, width, lambda pose: (turn(pose), pose[:3] * 1000))
    return [
        ["Format Version", "1.23", "Take Name", "Take 1", "Rotation Type", rotation, "Length Units", "Millimeters"],
        [],
        ["", "Type", *["Rigid Body"] * width, *["Rigid Body Marker"] * 3, *["Rigid Body"] * width],
        ["", "Name", *["table top"] * width, *["table top:Marker1"] * 3, *["mug"] * width],
        ["", "ID", *["1"] * width, *["1"] * 3, *["2"] * width],
        ["", "", *quantities, *["Position"] * 3, *quantities],
        ["Frame", "Time (Seconds)", *axes, *"XYZ", *axes],
        *([str(frame), f"{frame / RATE_HZ:.6f}", *still, *row] for frame, row in enumerate(rows)),
    ]


def vicon(_, poses, quaternions=False):
    """The body `mug`, after a still body."""
    axes = ["RX", "RY", "RZ", *["RW"] * quaternions, "TX", "TY", "TZ"]
    units, gap = [*([""] * 4 if quaternions else ["rad"] * 3), "mm", "mm", "mm"], [""] * (len(axes) - 1)
    rows = _each(
        poses, len(axes), lambda p: (p[3:] if quaternions else Rotation.from_quat(p[3:]).as_rotvec(), p[:3] * 1000)
    )
    still = cells([0, 0, 0, *[1] * quaternions], [1, 2, 3])
    return [
        ["Objects"],
        [str(RATE_HZ)],
        ["", "", "Global Angle table top:table top", *gap, "Global Angle mug:mug", *gap],
        ["Frame", "Sub Frame", *axes, *axes],
        ["", "", *units, *units],
        *([str(frame + 1), "0", *still, *row] for frame, row in enumerate(rows)),
    ]


def qualisys(_, poses, timed=False):
    """The body `mug`, after a still body. Gaps are zeros, and the angles are not to be used."""

    def body(pose):
        return cells(
            [0] * 16 if np.isnan(pose).any() else [*pose[:3] * 1000, 9, 9, 9, 0.5, *matrix(pose)[:3, :3].T.ravel()]
        )

    names = ["X", "Y", "Z", "Roll", "Pitch", "Yaw", "Residual", *(f"Rot[{index}]" for index in range(9))]
    still = body(np.array([0.001, 0.002, 0.003, 0, 0, 0, 1]))
    return [
        ["NO_OF_FRAMES", str(len(poses))],
        ["FREQUENCY", str(RATE_HZ)],
        ["TIME_STAMP", "2026-03-01, 10:00:00", "1234.5"],
        ["BODY_NAMES", "table top", "mug"],
        [*["Frame", "Time"] * timed, *names, *["", *names] * timed],
        *(
            [*[str(frame + 1), f"{frame / RATE_HZ:.5f}"] * timed, *still, "", *body(pose)]
            for frame, pose in enumerate(poses)
        ),
    ]


# Each layout's rows, its usual separator, and the prefix that it needs.
LAYOUTS = {
    "tum": (tum, " ", None),
    "euroc": (euroc, ",", None),
    "kitti": (kitti, " ", "kitti"),
    "rbot": (rbot, "\t", "rbot"),
    "matrices": (matrices, " ", None),
    "motive": (motive, ",", None),
    "motive with Euler angles": (lambda *both: motive(*both, rotation="YXZ"), ",", None),
    "vicon": (vicon, ",", None),
    "vicon with quaternions": (lambda *both: vicon(*both, quaternions=True), ",", None),
    "qualisys": (qualisys, "\t", None),
    "qualisys with times": (lambda *both: qualisys(*both, timed=True), "\t", None),
}


def joined(rows, separator):
    return "".join(separator.join(row) + "\n" for row in rows)
