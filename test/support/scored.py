"""Results of simulated rigs, scored from pose files, for tests of what is done with results."""

import numpy as np

from pose_eval_ros import score
from support.rigs import make_rig


def score_rig(rig, folder, estimators=("sim",), target="drill", out=None, **settings):
    """Every estimator gives the rig's estimates."""
    folder.mkdir(parents=True, exist_ok=True)
    truth, estimate = rig.write_tum(folder)
    config = {
        "objects": {target: {}},
        "estimators": {name: {"source": str(estimate), "object": target} for name in estimators},
        "frames": [{"child": target, "source": str(truth)}],
    }
    return score(config=config | settings, out=out)


def failing_rig(seed, share, seconds=10, **options):
    """Its estimates are 20 cm off for that share of the run, in the middle of it."""
    rig = make_rig(seed, seconds, truth_hz=30, **options)
    count = len(rig.estimates["pose"])
    wrong = np.abs(np.arange(count) + 0.5 - count / 2) < share * count / 2
    rig.estimates["pose"][wrong, 0] += 0.2
    return rig
