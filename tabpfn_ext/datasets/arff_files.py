"""Reading an ARFF file, dense or sparse."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import arff
import pandas as pd

from tabpfn_ext.tables.dates import LAST_YEAR

CHUNK_CELLS = 200_000  # they are Python objects for a while
QUOTED = r""""[^"]*"|'[^']*'"""
ATTRIBUTE = re.compile(rf"(?i)\s*@attribute\s+({QUOTED}|[^\s{{]+)\s*(\{{.*\}}|(?:{QUOTED}|[^%])*)")
# ARFF declares a date's format as Java does. Longer fields come first.
JAVA_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "M+": "%m", "d+": "%d"}
JAVA_FIELDS |= {"H+": "%H", "h+": "%I", "m+": "%M", "s+": "%S", "S+": "%f"}
JAVA_FIELDS |= {"a": "%p", "[XZ]+": "%z"}


def read_arff(path: Path) -> Iterator[pd.DataFrame]:
    """Yield floats, categories, dates and strings as declared, in chunks, indexed by line."""
    with path.open(encoding="utf-8-sig") as file:
        lines = _Lines(file)
        try:
            content = arff.load(lines, return_type=arff.DENSE_GEN)
            names = [name for name, _ in content["attributes"]]
            dtypes = {name: _dtype(kind) for name, kind in content["attributes"]}
            rows = ((lines.number, row) for row in content["data"])
            while batch := dict(islice(rows, CHUNK_CELLS // len(names))):
                chunk = pd.DataFrame([*batch.values()], pd.Index(batch, name="line"), names)
                chunk = chunk.astype(dtypes)
                for name in lines.date_formats:
                    chunk[name] = _dates(chunk[name], lines.date_formats[name])
                yield chunk
        except arff.ArffException as error:
            error.line = lines.number
            raise ValueError(f"It is not valid ARFF: {error}") from error


def _dtype(kind: str | list[str]) -> object:
    if isinstance(kind, list):
        return pd.CategoricalDtype([value for value in dict.fromkeys(kind) if value is not None])
    return "string" if kind == "STRING" else float


def _dates(texts: pd.Series, declared: str) -> pd.Series:
    fields = re.compile("|".join(f"({field})" for field in JAVA_FIELDS) + "|'(.*?)'")
    codes = [*JAVA_FIELDS.values(), ""]
    form = fields.sub(lambda m: codes[(m.lastindex or 0) - 1] or m[len(codes)], declared)
    dates = pd.to_datetime(texts, format=form or "ISO8601", utc=True, errors="coerce")
    dates = dates if "%z" in form else dates.dt.tz_localize(None)
    for line, text in texts[dates.isna()].dropna().items():
        raise ValueError(f"{text!r} in line {line} is no date of the form {declared or 'ISO'}.")
    if "%y" in form:  # pandas would put 58 in the future
        return dates.mask(dates.dt.year > LAST_YEAR, dates - pd.DateOffset(years=100))
    return dates


class _Lines:
    """Counts lines, and restates the declarations that the parser lacks or would round."""

    def __init__(self, lines: Iterable[str]) -> None:
        self.lines, self.number = iter(lines), 0
        self.date_formats: dict[str, str] = {}

    def __iter__(self) -> Iterator[str]:
        return self

    def __next__(self) -> str:
        line = next(self.lines)
        self.number += 1
        if not (attribute := ATTRIBUTE.match(line)):
            # Weka also takes tabs between values.
            return re.sub(r"\t+", ",", line.strip()) if not re.search("[,@{]", line) else line
        name, kind = attribute[1], attribute[2].strip()
        if date := re.fullmatch(r"""(?i)date\b\s*(["']?)(.*)\1""", kind):
            self.date_formats[name.strip("'\"")], kind = date[2].replace("\\", ""), "string"
        return f"@attribute {name} {re.sub(r'(?i)^(integer|real|numeric).*', 'real', kind)}"
