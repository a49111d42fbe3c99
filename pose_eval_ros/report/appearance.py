"""The colours and text of markers and overlays. Blue, white and orange are distinct in every kind of colour vision."""

import math
import unicodedata

from pose_eval_ros.evaluation.records import FAILING_STATES
from pose_eval_ros.report.wording import scaled

Rgb = tuple[int, int, int]

TRUTH_RGB = (70, 170, 255)
GOOD_RGB = (255, 255, 255)
FAILING_RGB = (255, 150, 0)
UNJUDGED_RGB = (165, 165, 165)
AXES = (0.5, 0.35, 0.2)  # The x, y and z axis lengths, in diameters, drawn for an object with no mesh.
LONGEST_TEXT = 120


def state_rgb(state: str) -> Rgb:
    """Returns the colour for a timeline state or a record status."""
    failing = state in (*FAILING_STATES, "invalid", "unmatched", "unplaced")
    return FAILING_RGB if failing else GOOD_RGB if state == "ok" else UNJUDGED_RGB


def error_words(translation_m: float, rotation_deg: float) -> list[str]:
    errors = ((translation_m, "translation_m", "mm"), (rotation_deg, "rotation_deg", "deg"))
    return [f"{scaled(value, name)}{unit}" for value, name, unit in errors if math.isfinite(value)]


def to_ascii(text: str) -> str:
    """Converts text to printable ASCII, which is all that the fonts of OpenCV and rviz have. Accents are dropped."""
    letters = unicodedata.normalize("NFKD", text[:LONGEST_TEXT].replace("−", "-"))
    return "".join(letter if " " <= letter <= "~" else "?" for letter in letters if not unicodedata.combining(letter))
