"""Sound set-ups that invite a false alarm: dull or violent motion, few estimates, and errors that last."""

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from support.setups import CENTRE, make_setup, matrix, waved


def motions(random):
    wave = waved(random)
    rest = wave([0.0])[0]

    def pick_and_place(time_s):
        moves, phase_s = np.divmod(time_s, 4.0)
        done = np.clip(phase_s / 1.2, 0, 1)
        return wave(1.3 * (moves + done * done * (3 - 2 * done)))

    def turntable(time_s):
        turned = matrix(Rotation.from_rotvec(np.outer(time_s, [0, 0, 0.6])), CENTRE)
        return turned @ matrix(Rotation.from_matrix(rest[:3, :3]), [0.08, 0, 0])

    return {
        "still": lambda time_s: wave(0 * time_s),
        "slow": lambda time_s: wave(time_s / 20),
        "fast": lambda time_s: wave(4 * time_s),
        "pick and place": pick_and_place,
        "turntable": turntable,
        "conveyor": lambda time_s: matrix(None, np.outer(time_s, [0.02, 0, 0])) @ rest,
        "planar": waved(random, 0.2, (0, 0, 60)),
        "trembling": waved(random, 0.01, (2, 2, 2)),
        "swinging": lambda time_s: wave(0.5 * np.sin(3 * time_s)),
    }


def errors(random, count):
    """Kinds of (count, 6) error, of about unit size."""

    def lasting(frames):
        kept = np.exp(-1 / frames)
        return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=(count + 600, 6)), axis=0)[600:]

    white = random.normal(size=(count, 6))
    return {
        "white": white,
        "heavy-tailed": white / np.abs(random.normal(size=(count, 1))).clip(0.03),
        "mostly in depth": lasting(3) * [0.3, 0.3, 3, 1.5, 1.5, 0.3],
        "lasting 10 frames": lasting(10),
        "lasting 60 frames": lasting(60),
        "drifting": 0.1 * np.cumsum(random.normal(size=(count, 6)), axis=0) + 0.3 * white,
    }


def hard_setup(seed):
    """3 to 30 s of estimates at 5 to 30 Hz, with errors of 2 to 12 mm and 0.5 to 3° on each axis."""
    random = np.random.default_rng([seed, 1])

    def pick(options):
        return list(options)[random.integers(len(options))]

    rates = {"rate_hz": pick([5, 15, 30]), "truth_hz": pick([20, 60, 200])}
    setup = make_setup(seed, pick([3, 10, 10, 30]), (0, 0), 0, pick(motions(random).values()), **rates)
    error = pick([1, 3, 6]) * pick(errors(random, len(setup.estimate)).values())
    setup.estimate[:, :3, 3] += 0.002 * error[:, :3]
    setup.estimate[:, :3, :3] = (
        Rotation.from_rotvec(np.radians(0.5) * error[:, 3:]).as_matrix() @ setup.estimate[:, :3, :3]
    )
    return setup
