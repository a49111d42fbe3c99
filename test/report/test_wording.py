import pytest

from pose_eval_ros.report import wording


@pytest.mark.parametrize(("share", "shown"), [(1, "100%"), (0.99999, "99.9%"), (1e-9, "0.1%"), (0, "0%"), (None, "–")])
def test_only_perfection_reads_as_perfect(share, shown):
    assert wording.percent(share) == shown


@pytest.mark.parametrize(
    ("value", "name", "shown"),
    [
        (0.01234, "add_m", "12.3 mm"),
        (48.7, "add_m", "48,700 mm"),
        (0.99996, "rotation_deg", "1.00°"),
        (1e30, "add_m", "1.00e+33 mm"),
        (-1e-9, "_s", "0 ms"),
    ],
)
def test_quantities_are_in_peoples_units(value, name, shown):
    assert wording.quantity(value, name) == shown
