"""The folder of one framework's run, in AMLB's layout."""

import json
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tabpfn_ext.files import write_text
from tabpfn_ext.results.columns import CLASSIFICATION, FORMAT_VERSION, ResultRow
from tabpfn_ext.results.identity import Record, read_record

ByType = dict[str, Record]  # with the keys classification and regression, as far as they have run


@dataclass(frozen=True)
class RunFolder:
    """A folder, and the settings that its results depend on, as its run.json records them.

    Classification and regression use different checkpoints, so the weights are not in `identity`.
    """

    path: Path
    identity: Record
    weights: ByType  # the result columns that identify them
    files: ByType  # where they were

    @classmethod
    def create(cls, out_dir: Path, identity: Record, weights: ByType, files: ByType) -> "RunFolder":
        """Make a new folder. It appears whole, and never takes the name of another run's."""
        stem = "{framework}.{benchmark}.{constraint}.local".format_map(identity).lower()
        stem = stem.replace(":", "-")  # of MODULE:CLASS, which not every file system takes
        scratch = cls(out_dir / f".{uuid.uuid4().hex}.partial", identity, weights, files)
        moment = datetime.now(UTC)
        try:
            scratch._save()
            while True:
                path = out_dir / f"{stem}.{moment:%Y%m%dT%H%M%S}"
                try:
                    return replace(scratch, path=scratch.path.rename(path))
                except OSError:
                    if not path.exists():
                        raise
                    moment += timedelta(seconds=1)
        finally:
            shutil.rmtree(scratch.path, ignore_errors=True)

    @classmethod
    def find_all(cls, out_dir: Path) -> list["RunFolder"]:
        """Return the runs in `out_dir`, oldest first."""
        runs = []
        for file in sorted(out_dir.glob("[!.]*/run.json"), key=lambda file: file.parent.suffix):
            record = read_record(file)
            if record.get("format_version") != FORMAT_VERSION:
                continue
            if "weights" not in record:  # 0.1.0 only classified, with the weights in the identity
                record |= {"weights": {}, "files": {CLASSIFICATION: record["files"]}}
            runs.append(cls(file.parent, record["identity"], record["weights"], record["files"]))
        return runs

    @property
    def scores(self) -> Path:
        return self.path / "scores" / "results.csv"

    def differences(self, identity: Record, weights: ByType) -> list[str]:
        """Name the settings that keep a run with these from continuing this one."""
        pairs = [(self.identity, identity)]
        pairs += [(self.weights[kind], weights[kind]) for kind in weights if kind in self.weights]
        names = (name for old, new in pairs for name in old | new if old.get(name) != new.get(name))
        return list(dict.fromkeys(names))

    def extended(self, weights: ByType, files: ByType) -> "RunFolder":
        """Record the weights of a type of task that this run has not met before."""
        folder = replace(self, weights=self.weights | weights, files=self.files | files)
        if folder != self:
            folder._save()
        return folder

    def rows(self) -> list[ResultRow]:
        files = sorted(self.path.glob("predictions/*/*/metadata.json"))
        return [row for file in files if (row := read_record(file).get("row"))]

    def store(
        self, task: str, fold: int, metadata: Record, texts: Mapping[str, str], log: str
    ) -> Path:
        """Write a fold's files. It counts as done once metadata.json, the last, is there."""
        folder = self.path / "predictions" / task / str(fold)
        if log:
            write_text(self.path / "logs" / f"{task}.{fold}.log", log)
        for name, text in texts.items():
            write_text(folder / name, text)
        write_text(folder / "metadata.json", json.dumps(metadata, default=repr))
        return folder

    def _save(self) -> None:
        settings = {"identity": self.identity, "weights": self.weights, "files": self.files}
        record = {"format_version": FORMAT_VERSION, **settings}
        write_text(self.path / "run.json", json.dumps(record, indent=2))
