import numpy as np
import pytest

from pose_eval_ros.errors import InputError
from pose_eval_ros.metrics.curves import auc, average_precision


@pytest.mark.parametrize(
    ("errors", "exact", "posecnn"),
    [([0.08, 0.02, 0.06, 0.04], 0.5, 0.7), ([0.05, np.nan, np.inf, 0.1], 0.125, 0.25), ([0.3], 0, 0), ([0, 0], 1, 1)],
)
def test_auc_in_both_forms(errors, exact, posecnn):
    assert [auc(errors, 0.1), auc(errors, 0.1, "posecnn")] == pytest.approx([exact, posecnn])


@pytest.mark.parametrize(("limit", "form"), [(0.1, "PoseCNN"), (0, "exact")])
def test_auc_refuses_settings_that_mean_nothing(limit, form):
    with pytest.raises(InputError):
        auc([0.01], limit, form)


def test_average_precision_of_a_worked_case():
    hits, tries = np.array([0, 1, 0, 0, 1, 1]), np.array([0, 1, 1, 1, 1, 1])
    assert average_precision(hits, tries, 4, sampled=False) == pytest.approx((1 + 0.6 + 0.6) / 4)
    assert average_precision(hits, tries, 4) == pytest.approx((26 + 50 * 0.6) / 101)
    assert average_precision(hits[:0], tries[:0], 4) == 0
