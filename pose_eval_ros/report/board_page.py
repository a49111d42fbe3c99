"""A fiducial pattern as a one-page vector PDF, at true size."""

import numpy as np

from pose_eval_ros.errors import InputError
from pose_eval_ros.evaluation.config import Fiducial
from pose_eval_ros.perception import patterns

PAPERS_MM = {"a4": (210.0, 297.0), "letter": (215.9, 279.4), "a3": (297.0, 420.0), "a2": (420.0, 594.0)}
POINTS_PER_MM = 72 / 25.4
PRINTER_MARGIN_MM = 7.0
CAPTION_MM = 22.0
RULER_MM = 100.0
MIN_WIDTH_MM = 150.0  # For the caption.


def board_pdf(fiducial: Fiducial, paper: str) -> str:
    """The pattern, a ruler to check the print by, and a caption. `paper` is a key of PAPERS_MM, or "fit"."""
    squares_mm = patterns.black_squares(fiducial) * 1000
    width, height = _page_mm(fiducial, paper.lower())
    left, bottom = (width - MIN_WIDTH_MM) / 2 + PRINTER_MARGIN_MM, PRINTER_MARGIN_MM
    drawing = [
        f"{POINTS_PER_MM:.8f} 0 0 {POINTS_PER_MM:.8f} 0 0 cm",
        f"q 1 0 0 1 {width / 2:.4f} {(height + CAPTION_MM) / 2:.4f} cm",
        *(f"{x:.5f} {top - side:.5f} {side:.5f} {side:.5f} re" for x, top, side in squares_mm),
        "f Q",  # Filled as one shape, so that no hairline parts the cells.
        f"q 1 0 0 1 {left:.4f} {bottom:.4f} cm 0.2 w 0 12 m 0 10 l {RULER_MM} 10 l {RULER_MM} 12 l S",
        f"BT /F 2.8 Tf 0 5 Td (Print at 100%: this ruler is {RULER_MM:g} mm. Origin: the centre. x: right. y: up.) Tj",
        f"0 -4 Td ({_caption(fiducial)}) Tj ET Q",
    ]
    return _document(width * POINTS_PER_MM, height * POINTS_PER_MM, "\n".join(drawing))


def _page_mm(fiducial: Fiducial, paper: str) -> tuple[float, float]:
    """Returns the page size, in landscape if only that fits. A single marker needs a white border of one cell."""
    quiet_mm = 0 if fiducial.squares else 1000 * fiducial.size_m / (patterns.dictionary_of(fiducial).markerSize + 2)
    width, height = (
        patterns.extent_m(fiducial) * 1000 + 2 * max(quiet_mm, PRINTER_MARGIN_MM) + np.array([0, CAPTION_MM])
    )
    if paper == "fit":
        return max(width, MIN_WIDTH_MM), height
    if paper not in PAPERS_MM:
        raise InputError(f"There is no paper {paper!r}. Use {', '.join(PAPERS_MM)} or fit.")
    for page in PAPERS_MM[paper], PAPERS_MM[paper][::-1]:
        if width <= page[0] and height <= page[1]:
            return page[0], page[1]
    raise InputError(
        f"With its margins the pattern takes {width:.0f} × {height:.0f} mm, which does not fit on {paper}. "
        "Make it smaller, or use a larger --paper or --paper fit."
    )


def _caption(fiducial: Fiducial) -> str:
    """Returns the caption. The dictionary's name is already validated, so it needs no PDF escaping."""
    marker = f"{fiducial.dictionary.upper()}, id {fiducial.id}, marker {fiducial.size_m * 1000:g} mm"
    if not (fiducial.squares and fiducial.square_m):
        return marker
    return f"{marker}, {fiducial.squares[0]} x {fiducial.squares[1]} squares of {fiducial.square_m * 1000:g} mm"


def _document(width_pt: float, height_pt: float, drawing: str) -> str:
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width_pt:.3f} {height_pt:.3f}] /Contents 4 0 R"
        " /Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
    ]
    text, index = "%PDF-1.6\n", "0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    count = len(objects) + 1
    trailer = f"trailer\n<< /Size {count} /Root 1 0 R >>\nstartxref\n{len(text)}\n%%EOF\n"
    return f"{text}xref\n0 {count}\n{index}{trailer}"
