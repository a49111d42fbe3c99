"""The BOP benchmark's settings for each of its datasets, and its results file names (bop_toolkit, cea62d6)."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pose_eval_ros.io.bop.layout import dataset_name

SPLITS = ("train", "val", "test")
SPLIT_TYPES = ("primesense", "kinect", "canon", "pbr", "real", "synt", "render", "synthetless")


@dataclass(frozen=True)
class DatasetDefaults:
    """BOP's official settings for one dataset. `DatasetDefaults()` is for a dataset outside the benchmark."""

    name: str = ""
    split_types: dict[str, str] = field(default_factory=dict)  # Each split's type, if the file name gives none.
    sensor: str | None = None
    rules: dict[str, Any] = field(default_factory=dict)  # The fields of `Rules` that differ from the defaults.


_PLAIN = ("lm", "lmo", "tyol", "ruapc", "icmi", "icbin", "hope", "hopev2", "handal", "hot3d")
DATASETS = {
    official.name: official
    for official in (
        *map(DatasetDefaults, _PLAIN),
        *(DatasetDefaults(name, dict.fromkeys(SPLITS, "primesense")) for name in ("tless", "hb")),
        DatasetDefaults("tudl", {"train": "render"}),
        DatasetDefaults("ycbv", {"train": "real"}),
        DatasetDefaults("itodd", rules={"vsd_delta_m": 0.005}),
        DatasetDefaults("itoddmv", sensor="3dlong"),
        DatasetDefaults("ipd", sensor="photoneo"),
        DatasetDefaults("xyzibd", sensor="xyz", rules={"max_rows": 200}),
    )
}


@dataclass(frozen=True)
class ResultsName:
    """The parts of METHOD_DATASET-SPLIT[-TYPE][_ID].csv. A part that the name lacks is empty."""

    dataset: str = ""
    split: str = ""
    split_type: str = ""
    identifier: str = ""

    @classmethod
    def of(cls, path: Path) -> "ResultsName":
        """Parses a results file's name. Unlike bop_toolkit, this allows underscores and dots in METHOD."""
        forms = re.finditer(r"(?:^|_)([^\W_]+)-([^\W_]+)(?:-([^_.]+))?(?=_([^.]*)|\.|$)", path.stem)
        names = []
        for form in forms:
            name = cls(*(part.lower() for part in form.groups("")))
            # In pre-train.csv and net_no-train_lmo.csv, the hyphen is part of the method's name.
            if name.folder in DATASETS or (form[0].startswith("_") and name.identifier not in DATASETS):
                names.append(name)
        return max(names, key=lambda name: (name.split in SPLITS, name.folder in DATASETS), default=cls())

    @property
    def folder(self) -> str:
        """The dataset's folder. `hbs` is a subset of `hb`, and shares its folder."""
        return "hb" if self.dataset == "hbs" else self.dataset


def official_dataset(results: Path, root: Path) -> DatasetDefaults:
    """Identifies the dataset by its folder's name, else the results file's name, else a word in the folder's name."""
    folder = dataset_name(root).lower()
    names = (folder, ResultsName.of(results).folder, *(name for name in DATASETS if mentions(folder, name)))
    return next((DATASETS[name] for name in names if name in DATASETS), DatasetDefaults())


def mentions(text: str, word: str) -> bool:
    return bool(re.search(rf"(^|[\W_]){re.escape(word)}($|[\W_])", text, re.IGNORECASE))
