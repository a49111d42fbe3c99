"""What the metrics need to know of an object: its mesh, symmetry and task frame."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from pose_eval_ros.geometry.symmetry import Symmetry

if TYPE_CHECKING:
    from pose_eval_ros.geometry.model import ObjectModel


@dataclass(frozen=True)
class TaskFrame:
    T_object_task: np.ndarray
    symmetry: Symmetry


class ObjectGeometry(Protocol):
    """A `Target` is one."""

    @property
    def model(self) -> ObjectModel | None: ...

    @property
    def symmetry(self) -> Symmetry: ...

    @property
    def task(self) -> TaskFrame | None: ...
