"""Turns an explanation into findings, each with its evidence and its fix."""

from dataclasses import replace

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import Offsets
from pose_eval_ros.analysis.calibration.search import evaluate_offsets, quarter_turns
from pose_eval_ros.analysis.doctor.convention_errors import UNITS, ConventionMistake, PoseConversion
from pose_eval_ros.analysis.doctor.diagnosis_input import DiagnosisInput
from pose_eval_ros.analysis.doctor.explain import Explanation, as_good
from pose_eval_ros.analysis.doctor.symmetry_check import MissingSymmetry
from pose_eval_ros.errors import Finding
from pose_eval_ros.geometry import poses

NO_LATENCY_S = 0.005  # Sooner than this after its stamp, no estimator has even received its image.
MAX_LATENCY_S = 2.0
UNIT_NAMES = {"mm": "millimetres", "cm": "centimetres", "in": "inches"}
CALIBRATE = "Run `pose-eval calibrate` with the same inputs, and paste the lines that it prints."

Words = tuple[str, str, str]  # A code, what follows "if", and the fix.


def format_error(error: np.ndarray) -> str:
    """Formats an error in metres and radians, as in "12 mm and 3.4°"."""
    metres, degrees = float(error[0]), float(np.degrees(error[1]))
    distance = f"{metres:.1f} m" if metres >= 10 else f"{metres * 1e3:.{0 if metres >= 0.01 else 1}f} mm"
    return f"{distance} and {degrees:.{0 if degrees >= 10 else 1}f}°"


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.0f} ms" if abs(seconds) < 1 else f"{seconds:.3f} s"


def explanation_findings(subject: DiagnosisInput, accepted: Explanation, tried: list[Explanation]) -> list[Finding]:
    """Returns one finding for each part of the explanation, the one with the largest effect first."""
    offsets, none = accepted.fit.offsets, Offsets()

    def misfit_without(part: str) -> float:
        name = "time_s" if part == "time" else part
        return evaluate_offsets(accepted.sample, replace(offsets, **{name: getattr(none, name)})).misfit

    parts = [_offset_words(subject, part, offsets) for part in sorted(accepted.free, key=misfit_without, reverse=True)]
    if accepted.mistake:
        parts.insert(0, _convention_words(subject, accepted.mistake))

    before = tried[0].fit.error
    now = f"median error {format_error(before)}" if np.isfinite(before).all() else "no estimate has truth at its stamp"
    others = ", with the other findings put right" if len(parts) > 1 else ""
    # The figures are those of the whole explanation, so only its first part gives them.
    messages = [f"{now}; {format_error(accepted.fit.error)} if {part[1]}{others}" for part in parts[:1]]
    messages += [f"more of the error goes if {part[1]}" for part in parts[1:]]
    who, doubt = f"{subject.estimator} on {subject.instance}", _ambiguity_note(accepted, tried)
    return [Finding(code, f"{who}: {message}.{doubt}", fix) for (code, _, fix), message in zip(parts, messages)]


def symmetry_finding(subject: DiagnosisInput, missing: MissingSymmetry) -> Finding:
    entries = [
        f"{{axis: {'xyz'[axis.argmax()] if axis.max() == 1 else axis.round(3).tolist()}, order: {order}"
        + (f", through_m: {(through + 0.0).tolist()}}}" if through.any() else "}")
        for axis, order, through in missing.turns
    ]
    setting = entries[0] if len(entries) == 1 else f"[{', '.join(entries)}]"
    return Finding(
        "symmetry",
        f"{subject.estimator} on {subject.instance}: {missing.turned_before:.0%} of the estimates are in the right "
        f"place but turned; {missing.turned_after:.0%} if the object is symmetric.",
        f"If those poses are the same for your task, set `symmetry: {setting}` on {subject.object}. "
        "If they are not, the estimator really flips.",
    )


def _ambiguity_note(accepted: Explanation, tried: list[Explanation]) -> str:
    for other in tried:
        rival = other.mistake == accepted.mistake and other.unknowns == accepted.unknowns
        if rival and set(other.free) ^ set(accepted.free) == {"world", "object"} and as_good(other, accepted):
            return " The object turns too little to tell an object offset from a world offset, or from a steady bias."
    return ""


def _offset_words(subject: DiagnosisInput, part: str, offsets: Offsets) -> Words:
    if part == "time":
        return _clock_words(subject, offsets.time_s)
    if part == "scale":
        return scale_words(offsets.scale)
    pose = offsets.world if part == "world" else offsets.object
    size = format_error(np.array([poses.norm(pose[:3]), poses.angle(pose)]))
    if part == "world":
        cause = "The camera is not where the frames say it is."
        return "world_offset", f"the estimates' frame is offset by {size}", f"{cause} {CALIBRATE}"
    cause = "The markers' frame is not the mesh's, or the estimator centres its mesh."
    return "object_offset", f"the object's own frame is offset by {size}", f"{cause} {CALIBRATE}"


def scale_words(scale: float) -> Words:
    return (
        "scale",
        f"the estimated distances are {scale:.3f} times the true ones",
        "Check the size of the tag or the mesh, and the camera's focal length. The size that the estimator was "
        f"given would be right if multiplied by {1 / scale:.3f}; that of a fiducial truth, by {scale:.3f}.",
    )


def _clock_words(subject: DiagnosisInput, time_s: float) -> Words:
    if abs(subject.latency_s) < NO_LATENCY_S and -MAX_LATENCY_S < time_s < 0:
        return (
            "stamp_is_arrival",
            f"the estimates, which arrive as they are stamped, show the object {duration(-time_s)} earlier",
            "The estimator seems to stamp its output with the time of sending. Make it copy the image's stamp: "
            "its latency then shows as latency, not as error.",
        )
    lag = " An estimator that lags, as a filter does, looks the same." if -MAX_LATENCY_S < time_s < 0 else ""
    return (
        "clock_offset",
        f"the truth is read {duration(abs(time_s))} {'later' if time_s > 0 else 'earlier'}",
        f"Add {time_s:.4f} to time_offset_s on the truth's source, or synchronise the clocks.{lag}",
    )


def _convention_words(subject: DiagnosisInput, mistake: ConventionMistake) -> Words:
    conversion, link = mistake.conversion, mistake.link
    source = "the estimate" if link is None else f"the pose of {subject.pairing.links[link].name}"
    if conversion.code == "units":
        unit = min(UNITS, key=lambda unit: abs(abs(np.log(conversion.scale)) + np.log(UNITS[unit])))
        if conversion.scale < 1:
            return (
                "units",
                f"{source} is read in {UNIT_NAMES[unit]}",
                f"Set `units: {unit}` on its source, or give it in metres.",
            )
        fix = f"It was converted from {unit} once too often. Remove `units: {unit}`, or the same step in its driver."
        return "units", f"{source} is multiplied by {conversion.scale:.4g}", fix
    if conversion.code == "quaternion_order":
        if conversion.roll < 0:
            fix = "Its quaternion is written w, x, y, z. ROS messages, TUM files and quat_xyzw take x, y, z, w."
            return conversion.code, f"the quaternion of {source} is read w first", fix
        fix = "Its quaternion was reordered as if it had w first, and it had w last. Remove that step."
        return conversion.code, f"the quaternion of {source} is read as if written y, z, w, x", fix
    if conversion.transposed:
        fix = "Its matrix was read by columns instead of rows, or its quaternion is in JPL form. Mend it at the source."
        return conversion.code, f"the rotation of {source} is inverted, and its position kept", fix
    if conversion.code == "inverse_pose":
        fix = (
            "A pose must map the child's points into its parent: the object in the camera, not the camera in the "
            "object. Invert whichever of the truth and the estimate does not, or swap its parent and child."
        )
        return conversion.code, f"{source} is inverted", fix
    return _axis_words(source, conversion)


def _axis_words(source: str, conversion: PoseConversion) -> Words:
    matrix = conversion.scale * poses.to_matrix(quarter_turns()[conversion.left or conversion.right])[:3, :3]
    axes = ", ".join(("−" if row.sum() < 0 else "") + "xyz"[np.abs(row).argmax()] for row in matrix)
    if conversion.scale < 0:
        fix = "One side is left-handed, as Unity and Unreal are. Mirror one of its axes at the source."
        return conversion.code, f"{source} is mirrored, so that x, y, z are its {axes}", fix
    if conversion.left and conversion.right:
        frame, hint = "both frames", "One side converts its axes, as from Y-up to Z-up, and the other does not."
    elif conversion.left:
        frame, hint = "the parent frame", "An optical frame has z forward and a link frame x; Motive's world is Y-up."
    else:
        frame, hint = "the child frame", "The mesh and the truth put the object's axes differently."
    turn = np.degrees(poses.angle(quarter_turns()[conversion.left or conversion.right]))
    condition = f"{frame} of {source} {'are' if frame == 'both frames' else 'is'} turned by {turn:.0f}°"
    return conversion.code, f"{condition}, so that x, y, z are its {axes}", f"{hint} {CALIBRATE}"
