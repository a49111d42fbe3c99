"""The outcome of scoring, in memory. `io.results` stores it as a folder."""

import math
from dataclasses import asdict, dataclass, field, is_dataclass
from operator import is_
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import numpy as np

from pose_eval_ros.tables import Columns, Table

if TYPE_CHECKING:
    from pose_eval_ros.evaluation.config import Config

FORMAT = 1


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    """A summary, the tables that it was computed from, and the rules that they were made under.

    BOP results have records only: their other tables are empty, and they have no config. The records of a long run
    stay on disk, and a column is read each time that it is asked for.
    """

    summary: dict[str, Any]
    records: Columns
    timeline: Table = field(default_factory=dict)
    episodes: Table = field(default_factory=dict)
    events: Table = field(default_factory=dict)
    protocol: dict[str, Any] = field(default_factory=dict)
    config: "Config | None" = None
    missed: Columns = field(default_factory=dict)

    def __post_init__(self) -> None:
        heading: dict[str, Any] = {"format": FORMAT, "protocol_id": self.protocol.get("id"), "findings": []}
        object.__setattr__(self, "summary", to_json_types(heading | self.summary))

    @property
    def is_tracking(self) -> bool:
        return "tracks" in self.summary

    def __repr__(self) -> str:
        return f"Results(protocol {self.summary['protocol_id']}, summary of {', '.join(self.summary)})"


def to_json_types(value: Any, keep_infinity: bool = False) -> Any:
    """Converts nested data to JSON types. NaN becomes None, and so does infinity unless `keep_infinity` is set.

    A dict that needs no change is not copied, since a long run's summary has one for each episode.
    """
    if value is None or type(value) in (str, int, bool):  # Most of a long summary.
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) or (keep_infinity and math.isinf(value)) else None
    if isinstance(value, dict):
        made = {str(key): to_json_types(item, keep_infinity) for key, item in value.items()}
        is_same = type(value) is dict and all(map(is_, made, value)) and all(map(is_, made.values(), value.values()))
        return value if is_same else made
    if isinstance(value, list | tuple):
        return [to_json_types(item, keep_infinity) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return to_json_types(value.tolist(), keep_infinity)
    if is_dataclass(value) and not isinstance(value, type):
        return to_json_types(asdict(value), keep_infinity)
    return str(value) if isinstance(value, PurePath) else value
