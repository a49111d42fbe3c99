"""The journal: what a monitor has scored so far, kept on disk so that a run that is killed can still be completed.

It is a folder inside the results folder, which the monitor removes once the results are written. The tables are
appended to one file. A checkpoint, which is replaced whole, says how much of that file is valid.
"""

import errno
import fcntl
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from pose_eval_ros.analysis.results import FORMAT
from pose_eval_ros.errors import Finding, InputError
from pose_eval_ros.evaluation.config import STORED, Config
from pose_eval_ros.evaluation.metrics import Metric, user_metrics
from pose_eval_ros.evaluation.records import Output, RunFacts, RunTables
from pose_eval_ros.io.config_files import config_as_json
from pose_eval_ros.io.record_store import PARTS, collect
from pose_eval_ros.io.results import JOURNAL_PREFIX, config_text, read_config, read_json
from pose_eval_ros.scratch import LEFT_FREE_BYTES
from pose_eval_ros.tables import Table, concatenate

TABLES, CHECKPOINT, CONFIG = "journal.arrow", "journal.json", "journal.yaml"
PARTIAL = "journal.partial"
BY_TRACK = ("max_age_s", "period_s")  # The facts whose keys are pairs, which JSON cannot have.


@dataclass(frozen=True)
class Checkpoint:
    """All that the results of a live run so far need, besides its tables and its meshes."""

    config: Config
    open_spans: list[Table]
    facts: RunFacts
    kept_share: float = 1.0  # Of the estimates whose deferred errors were computed.

    def with_findings(self, findings: list[Finding]) -> "Checkpoint":
        return replace(self, facts=replace(self.facts, findings=[*self.facts.findings, *findings]))


class Journal:
    """Writes a new journal in `out`. After a failure it writes nothing more, and what it wrote stays valid."""

    def __init__(self, out: Path) -> None:
        self.problem = ""
        self._out = self._folder = out
        self._file: IO[bytes] | None = None
        self._config: Config | None = None

    def append(self, output: Output, checkpoint: Checkpoint) -> None:
        if self.problem:
            return
        try:
            self._append(output, checkpoint)
        except OSError as error:
            self.problem = (
                f"The journal in {self._out} stopped: {error.strerror or error}. "
                "If the monitor is killed, later records are lost. Ctrl-C still writes them all."
            )

    def discard(self) -> None:
        if self._file:
            discard_journal(self._folder)
            self._file.close()

    def _append(self, output: Output, checkpoint: Checkpoint) -> None:
        from pose_eval_ros.io.record_batches import encode_batch

        file = self._file or self._open()
        if shutil.disk_usage(self._folder).free < LEFT_FREE_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        for label, part in enumerate(PARTS):
            for table in filter(None, getattr(output, part)):
                if file.write(content := encode_batch(table, label)) < len(content):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if checkpoint.config is not self._config:
            self._replace(CONFIG, config_text(checkpoint.config))
            self._config = checkpoint.config
        self._replace(CHECKPOINT, json.dumps(_to_json(checkpoint, file.tell()), default=lambda value: value.tolist()))

    def _open(self) -> IO[bytes]:
        self._out.mkdir(parents=True, exist_ok=True)
        self._folder = Path(
            tempfile.mkdtemp(prefix=time.strftime(f"{JOURNAL_PREFIX}%Y-%m-%d_%H-%M-%S_"), dir=self._out)
        )
        shutil.copymode(self._out, self._folder)
        self._file = (self._folder / TABLES).open("xb", buffering=0)
        with suppress(OSError):  # A file system with no locks.
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return self._file

    def _replace(self, name: str, text: str) -> None:
        (self._folder / PARTIAL).write_text(text, encoding="utf-8")
        (self._folder / PARTIAL).replace(self._folder / name)


def journals_in(folder: Path) -> list[Path]:
    """The journals in a results folder, oldest first."""
    return sorted(path.parent for path in folder.glob(f"{JOURNAL_PREFIX}*/{CHECKPOINT}"))


def is_journal(folder: Path) -> bool:
    return (folder / CHECKPOINT).is_file()


def discard_journal(folder: Path) -> None:
    """Removes a journal's files, and its folder if that holds nothing else."""
    with suppress(OSError):
        for name in (CHECKPOINT, TABLES, CONFIG, PARTIAL):
            (folder / name).unlink(missing_ok=True)
        folder.rmdir()


def read_journal(folder: Path) -> tuple[RunTables, Checkpoint, list[Metric]]:
    """The tables up to the last checkpoint, that checkpoint, and the user's metrics without their functions."""
    from pose_eval_ros.io.record_batches import read_batches

    content = read_json(folder / CHECKPOINT, "journal_bytes")
    with _damage_as_input_error(folder), (folder / TABLES).open("rb") as file:
        _require_unlocked(file, folder)
        batches = read_batches(file.fileno(), content["journal_bytes"])
        tables = collect((_output_of(PARTS[label], dict(batch)) for label, batch in batches), folder)
        facts = _facts_from_json(content["facts"])
        spans = {name: np.array(values, dtype) for name, (dtype, values) in content["open_spans"].items()}
        metrics = [Metric(**each | {"needs": tuple(each["needs"])}) for each in content["metrics"]]
        return (
            tables,
            Checkpoint(read_config(folder / CONFIG), [spans], facts, content["kept_share"]),
            metrics,
        )


def _output_of(part: str, table: Table) -> Output:
    getattr(output := Output(), part).append(table)
    return output


def _to_json(checkpoint: Checkpoint, journal_bytes: int) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "journal_bytes": journal_bytes,
        "facts": _facts_to_json(checkpoint.facts),
        "open_spans": {name: (values.dtype.str, values) for name, values in concatenate(checkpoint.open_spans).items()},
        "kept_share": checkpoint.kept_share,
        "metrics": [asdict(replace(metric, function=None)) for metric in user_metrics()],
    }


def _facts_to_json(facts: RunFacts) -> dict[str, Any]:
    return vars(facts) | {
        "findings": list(map(asdict, facts.findings)),
        "earlier": [(config_as_json(config), _facts_to_json(own)) for config, own in facts.earlier],
        **{name: list(getattr(facts, name).items()) for name in BY_TRACK},
    }


def _facts_from_json(content: dict[str, Any]) -> RunFacts:
    earlier = [(Config.model_validate(it, context=STORED), _facts_from_json(own)) for it, own in content["earlier"]]
    facts: dict[str, Any] = content | {"earlier": earlier}
    facts["findings"] = [Finding(**each) for each in content["findings"]]
    facts |= {name: {tuple(track): value for track, value in facts[name]} for name in BY_TRACK}
    return RunFacts(**facts)


def _require_unlocked(file: IO[bytes], folder: Path) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise InputError(f"A monitor is still writing {folder}. Stop it, or call its ~/save service.") from None
    except OSError:
        pass  # A file system with no locks.


@contextmanager
def _damage_as_input_error(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError, StopIteration, RuntimeError) as error:
        raise InputError(f"The journal in {folder} is damaged: {error}. Score the run's bag, if it has one.") from error
