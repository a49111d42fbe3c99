"""What the BOP benchmark fixes for each of its datasets, and how it names results files (bop_toolkit, cea62d6)."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pose_eval_ros.io.bop.layout import dataset_name

SPLITS = ("train", "val", "test")
SPLIT_TYPES = ("primesense", "kinect", "canon", "pbr", "real", "synt", "render", "synthetless")


@dataclass(frozen=True)
class Official:
    """The defaults of one dataset. `Official()` stands for a dataset that is not BOP's."""

    name: str = ""
    split_types: dict[str, str] = field(default_factory=dict)  # By split, for a file's name that gives no type.
    sensor: str | None = None
    rules: dict[str, Any] = field(default_factory=dict)  # Where its `Rules` differ from the usual ones.


_PLAIN = ("lm", "lmo", "tyol", "ruapc", "icmi", "icbin", "hope", "hopev2", "handal", "hot3d")
DATASETS = {
    official.name: official
    for official in (
        *map(Official, _PLAIN),
        *(Official(name, dict.fromkeys(SPLITS, "primesense")) for name in ("tless", "hb")),
        Official("tudl", {"train": "render"}),
        Official("ycbv", {"train": "real"}),
        Official("itodd", rules={"vsd_delta_m": 0.005}),
        Official("itoddmv", sensor="3dlong"),
        Official("ipd", sensor="photoneo"),
        Official("xyzibd", sensor="xyz", rules={"max_rows": 200}),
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
        """Unlike bop_toolkit, this allows underscores and dots in METHOD."""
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


def official_dataset(results: Path, root: Path) -> Official:
    """By the folder's name, or else by the results file's, or else by a word in the folder's name."""
    folder = dataset_name(root).lower()
    names = (folder, ResultsName.of(results).folder, *(name for name in DATASETS if mentions(folder, name)))
    return next((DATASETS[name] for name in names if name in DATASETS), Official())


def mentions(text: str, word: str) -> bool:
    return bool(re.search(rf"(^|[\W_]){re.escape(word)}($|[\W_])", text, re.IGNORECASE))
