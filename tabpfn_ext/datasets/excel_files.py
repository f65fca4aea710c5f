"""Reading an Excel sheet as text cells."""

import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from tabpfn_ext.datasets import layout
from tabpfn_ext.datasets.limits import check_size
from tabpfn_ext.tables.cells import spell

# Read as a stream, openpyxl tells neither of these. Its other mode keeps an object for each cell.
MERGED = re.compile(rb'mergeCell ref="(\w+:\w+)"')
UNSAVED_FORMULA = re.compile(
    rb'<c r="(\w+)"(?![^>]*"str")[^>/]*><f[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)

Rows = dict[int, dict[int, str]]  # the cells that hold anything, by row and column from 1


def read_excel(
    path: Path, known: Collection[str], say: Callable[[str], None]
) -> Iterator[pd.DataFrame]:
    """As `read_csv`, for the longest sheet; those with a `known` name come first."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    rows, xml = _choose_sheet(path, known)
    columns = sorted({at for row in rows.values() for at in row})
    records = [(line, [row.get(at, "") for at in columns]) for line, row in rows.items()]
    header_line, names = layout.find_header(records[: layout.SAMPLE_ROWS], known)
    cells = layout.as_cells({line: row for line, row in records if line > header_line}, columns)
    cells = cells.reindex(pd.RangeIndex(header_line + 1, max(rows) + 1, name="line"))
    cells.attrs["separator"] = ","
    cells = layout.without_footer(cells, [], say)[0].copy()

    for address in map(bytes.decode, UNSAVED_FORMULA.findall(xml)):
        if coordinate_to_tuple(address)[0] in cells.index:
            raise ValueError(
                f"Its formulas, such as the one in {address}, have no saved values. "
                "Open it in a spreadsheet program, and save it again."
            )
    for merged in MERGED.findall(xml):
        left, top, right, bottom = range_boundaries(merged.decode())
        if top > header_line and left in rows.get(top, ()):
            cells.loc[top:bottom, left:right] = rows[top][left]
    yield cells.set_axis(names, axis="columns")


def _choose_sheet(path: Path, known: Collection[str]) -> tuple[Rows, bytes]:
    """Return the sheet's cells and its XML."""
    import openpyxl

    def rank(found: tuple[Rows, Any]) -> tuple[bool, int]:
        first = [*found[0].values()][: layout.SAMPLE_ROWS]
        return any(layout.has_known_name([*row.values()], known) for row in first), len(found[0])

    try:
        with zipfile.ZipFile(path) as archive:
            check_size(n_bytes=sum(member.file_size for member in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and other things that it drops
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            rows, sheet = max(((_filled_cells(each), each) for each in book.worksheets), key=rank)
            return rows, sheet._get_source().read()
    except (zipfile.BadZipFile, KeyError, SyntaxError, TypeError) as error:
        raise ValueError(f"It is not an Excel workbook ({error}).") from error


def _filled_cells(sheet: Any) -> Rows:
    sheet.reset_dimensions()  # or else each row is padded as far as the farthest cell
    rows = (
        (line, {at: spell(value) for at, value in enumerate(row, 1) if value not in (None, "")})
        for line, row in enumerate(sheet.values, 1)
        if row
    )
    return {line: row for line, row in rows if row}
