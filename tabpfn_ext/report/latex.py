"""Tables as LaTeX, at the size of the text around them.

Nothing is scaled. A table takes a column if it fits, and otherwise the width of the page. What is
still too wide or too long continues in another float.
"""

import re
import textwrap
from collections.abc import Sequence

import pandas as pd

from tabpfn_ext.report.formats import split_columns
from tabpfn_ext.report.report_table import TIMES, Cell, ReportColumn, ReportTable

# Each environment's width in points, in LaTeX's article class. Conference styles are no narrower.
LAYOUTS = {"two-column": {"table": 229, "table*": 469}, "one-column": {"table": 345}}
_PADDING = 3  # points on each side of a cell
_LINES_PER_FLOAT = 28  # which leaves a page room for the titles and the caption
_NAME_CHARACTERS = 28  # where a long name or text is broken

_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # At the start of a row, these would be read as arguments of the line break before it.
    | {character: "{" + character + "}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\N{EN DASH}": "--"}
    | {"†": r"$^\dagger$", "±": r"$\pm$", TIMES: r"$\times$"}
    | {"\N{GREEK SMALL LETTER TAU}": r"$\tau$", "\N{GREEK CAPITAL LETTER DELTA}": r"$\Delta$"}
)


def latex(table: ReportTable, notes: Sequence[str] = (), layout: str = "two-column") -> str:
    """Return one or more floats. The notes are for the author, so they become comments."""
    columns, widths = [column for column in table.columns if not column.routine], LAYOUTS[layout]
    fitting = (name for name, width in widths.items() if sum(map(_width, columns)) <= width)
    environment, label = next(fitting, [*widths][-1]), f"tab:{table.name}"
    floats: list[str] = []
    for part in split_columns(columns, _width, widths[environment]):
        frame = pd.DataFrame([[_cell(cell, column) for cell in column.cells] for column in part]).T
        titles = [_stack(list(map(_escape, _title(column))), column, "b") for column in part]
        height = max(len(_lines(cell)) for column in part for cell in column.cells)
        for _, rows in frame.groupby(frame.index // max(1, _LINES_PER_FLOAT // height)):
            styler = rows.style.hide(axis="index").format_index(titles.__getitem__, axis="columns")
            text = styler.to_latex(
                environment=environment,
                caption=rf"Table~\ref{{{label}}}, continued." if floats else _escape(table.caption),
                label=None if floats else label,
                column_format=f"@{{}}{''.join(map(_alignment, part))}@{{}}",
                position_float="centering",
                hrules=True,
            )
            floats.append(text)
    comments = "".join(f"% {_escape(note)}\n" for note in notes)
    spacing = rf"\setlength{{\tabcolsep}}{{{_PADDING}pt}}\setlength{{\belowcaptionskip}}{{4pt}}"
    return f"% Needs \\usepackage{{booktabs}}\n{comments}{{{spacing}\n{''.join(floats)}}}\n"


def _lines(cell: Cell) -> list[str]:
    """An interval stands below its number, and a long label's settings below its framework."""
    if cell.value is not None:
        return list(filter(None, [cell.text, cell.detail]))
    pieces = re.split(r" (?=\[)", cell.text) if len(cell.text) > _NAME_CHARACTERS else [cell.text]
    return [line for piece in pieces for line in textwrap.wrap(piece, _NAME_CHARACTERS)] or [""]


def _title(column: ReportColumn) -> list[str]:
    return column.title_lines(max(len(line) for cell in column.cells for line in _lines(cell)))


def _width(column: ReportColumn) -> float:
    """Estimate the points that a column takes in 10-point Computer Modern, a wide font."""

    def points(character: str) -> float:
        is_small = character.isdigit() or (character.islower() and character not in "mw")
        return 3.1 if character in " .,:'()[]filrt" else 5.1 if is_small else 7.5

    lines = [*_title(column), *(line for cell in column.cells for line in _lines(cell))]
    return max(sum(map(points, line)) for line in lines) + 2 * _PADDING


def _cell(cell: Cell, column: ReportColumn) -> str:
    first, *rest = (
        _escape(line) if cell.value is None else _escape(line).replace("-", "$-$")
        for line in _lines(cell)
    )
    return _stack([rf"\textbf{{{first}}}" if cell.bold else first, *rest], column, "t")


def _stack(lines: list[str], column: ReportColumn, baseline: str) -> str:
    if len(lines) == 1:
        return lines[0]
    body = r" \\ ".join(lines) + r" \\[3pt]" * (baseline == "t")  # which sets tall rows apart
    return rf"\begin{{tabular}}[{baseline}]{{@{{}}{_alignment(column)}@{{}}}}{body}\end{{tabular}}"


def _alignment(column: ReportColumn) -> str:
    return "r" if column.numeric else "l"


def _escape(text: str) -> str:
    # Two hyphens would become a dash.
    return "-{}".join(part.translate(_ESCAPES) for part in re.split("-(?=-)", text))
