"""What the doctor examines: one estimator's poses of one true instance, and what is known about them."""

from dataclasses import dataclass

import numpy as np

from pose_eval_ros.analysis.calibration.pairing import EstimatesWithTruth
from pose_eval_ros.evaluation.config import Config, Tolerance
from pose_eval_ros.geometry.model import ObjectModel


@dataclass(frozen=True)
class DiagnosisInput:
    config: Config
    estimator: str
    object: str
    instance: str
    pairing: EstimatesWithTruth
    model: ObjectModel | None = None
    latency_s: float = np.nan  # The median, where arrival times are known.
    frozen: int = 0  # Samples of the truth that were dropped as freezes.

    @property
    def tolerance(self) -> np.ndarray:
        return tolerance_of(self.config, self.object)

    @property
    def truth_std(self) -> np.ndarray:
        entry = self.config.objects[self.object]
        return np.array([entry.truth_std_m or 0.0, np.radians(entry.truth_std_deg or 0.0)])


def tolerance_of(config: Config, name: str) -> np.ndarray:
    """Returns an object's tolerance in metres and radians. A disabled limit is replaced by the default."""
    own, usual = config.tolerance_of(name), Tolerance()
    metres, degrees = own.translation_m or usual.translation_m, own.rotation_deg or usual.rotation_deg
    return np.array([metres, degrees], float) * [1, np.pi / 180]
