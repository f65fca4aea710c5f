"""Times `tabpfn-ext predict` on one million rows and on ten. Writes long-file.csv."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tabpfn_ext.studies.speed.synthetic import mixed_table

BLOCK = 100_000
SHORT, LONG = 1_000_000, 10_000_000


def predict(framework: str, folder: Path, rows: int) -> tuple[float, float]:
    """Return the command's seconds, and its peak memory in MiB."""
    files = [folder / "labelled.parquet", folder / f"{rows}.parquet", "-o", folder / "scored.csv"]
    command = [sys.executable, "-m", "tabpfn_ext", "predict", framework, *files, "--backbone=mini"]
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit(f"{framework} failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


if __name__ == "__main__":
    split, lines = mixed_table(40_000, BLOCK, regression=False), []
    block = pa.Table.from_pandas(split.test, preserve_index=False)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        split.train.assign(target=split.train_labels).to_parquet(folder / "labelled.parquet")
        for rows in SHORT, LONG:
            pq.write_table(pa.concat_tables([block] * (rows // BLOCK)), folder / f"{rows}.parquet")
        for framework in "Boosted-TabPFN", "BaseModels", "CatBoost":
            (short, short_peak), (long, long_peak) = (
                predict(framework, folder, rows) for rows in (SHORT, LONG)
            )
            # The difference leaves out starting and fitting.
            lines.append((framework, (LONG - SHORT) / (long - short), short_peak, long_peak))
    table = pd.DataFrame(lines, columns=["framework", "rows_a_second", "short_mib", "long_mib"])
    table.round().to_csv(Path(__file__).with_name("long-file.csv"), index=False)
