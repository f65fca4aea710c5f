"""Reading a table's file, whatever its format, whole or in chunks. No column is typed yet."""

import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tabpfn_ext.datasets.arff_files import read_arff
from tabpfn_ext.datasets.csv_files import read_csv
from tabpfn_ext.datasets.excel_files import read_excel
from tabpfn_ext.datasets.limits import CHUNK_CELLS, check_size


def read_chunks(
    path: Path, known: Collection[str], say: Callable[[str], None]
) -> Iterator[pd.DataFrame]:
    """Yield the rows under clean column names. `known` holds plain names that tell the header."""
    if not path.is_file():
        raise ValueError("There is no such file.")
    name = path.name.lower()
    if name.removesuffix(".gz").endswith((".csv", ".tsv", ".txt")):
        chunks = read_csv(path, known, say)
    elif name.endswith(".xlsx"):
        chunks = read_excel(path, known, say)
    elif name.endswith(".arff"):
        chunks = read_arff(path)
    elif name.endswith((".parquet", ".pq")):
        chunks = _read_parquet(path)
    else:
        raise ValueError("Save the table as a .csv, .csv.gz, .xlsx, .parquet or .arff file.")
    n_rows = 0
    for chunk in chunks:
        names = (unicodedata.normalize("NFC", name).strip() for name in chunk.columns)
        chunk.columns = [name or f"Unnamed: {at}" for at, name in enumerate(names)]  # as in pandas
        for name, count in Counter(chunk.columns).most_common(1):
            if count > 1:
                raise ValueError(f"It has {count} columns named {name!r}. Rename them.")
        if len(chunk):
            n_rows += len(chunk)
            yield chunk
    if not n_rows:
        raise ValueError("The file has a header but no rows.")


def read_whole(
    path: Path, known: Collection[str] = (), say: Callable[[str], None] = warnings.warn
) -> pd.DataFrame:
    chunks, n_rows, n_bytes = [], 0, 0
    for chunk in read_chunks(path, known, say):
        n_rows, n_bytes = n_rows + len(chunk), n_bytes + chunk.memory_usage().sum()
        check_size(n_rows, chunk.shape[1], n_bytes)
        chunks.append(chunk)
    # Chunks of one file may have different levels, which pandas would join as plain values.
    return pd.concat(chunks).astype(dict.fromkeys(chunks[0].select_dtypes("category"), "category"))


@contextmanager
def naming_file(path: Path) -> Iterator[None]:
    """Begin the message of any trouble with a file's content with the file's name."""
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(f"{path.name} is not UTF-8. In Excel, save as 'CSV UTF-8'.") from None
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ValueError(f"{path.name if path.is_file() else path}: {error}") from error


def _read_parquet(path: Path) -> Iterator[pd.DataFrame]:
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
        schema, row = file.schema_arrow, 1
        for field in schema:
            if pa.types.is_nested(field.type):
                raise ValueError(f"Column {field.name!r} holds lists or records; remove it.")
        # Parquet itself keeps only categories of strings; pandas lists the others in the footer.
        described = (schema.pandas_metadata or {}).get("columns", ())
        nominal = {c["field_name"] for c in described if c["pandas_type"] == "categorical"}
        for batch in file.iter_batches(CHUNK_CELLS // len(schema), use_threads=False):
            chunk = batch.replace_schema_metadata().to_pandas(
                integer_object_nulls=True, date_as_object=False
            )
            chunk.index += row
            row += len(chunk)
            yield chunk.astype(dict.fromkeys(nominal & set(chunk), "category"))
