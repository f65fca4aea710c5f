"""Tables as Markdown, LaTeX, CSV and terminal output. In each, a name stays text."""

import re
from collections.abc import Iterator, Sequence

import pandas as pd
from rich import box
from rich.console import JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from tabpfn_ext.report.tables import Cell, Table

_LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row, these would be read as arguments of the line break before it.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "†": r"$^\dagger$",
        "±": r"$\pm$",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
        "\N{EN DASH}": "--",
    }
)


def _escape_markdown(text: str) -> str:
    # Brackets alone are harmless: a link needs "](" or a definition, "]:".
    return re.sub(r"[\\`*_<>|&~$#@]|(?<=\])[(:]|:(?=//)|(?<=www)\.", r"\\\g<0>", text)


def markdown(table: Table, notes: Sequence[str] = ()) -> str:
    def show(cell: Cell) -> str:
        text = _escape_markdown(cell.text)
        return f"{f'**{text}**' if cell.bold else text} {cell.detail}".strip()

    rows = [
        [_escape_markdown(title) for title in table.header],
        ["--:" if numeric else ":--" for numeric in table.numeric],
        *([show(cell) for cell in row] for row in table.rows),
    ]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    lines += ["", _escape_markdown(table.caption), ""]
    lines += [f"- {_escape_markdown(note)}" for note in notes]
    return "\n".join(lines).rstrip() + "\n"


def _escape_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text).translate(_LATEX)


def latex(table: Table, notes: Sequence[str] = ()) -> str:
    def show(cell: Cell) -> str:
        text, detail = _escape_latex(cell.text), _escape_latex(cell.detail)
        if cell.value is not None:
            text, detail = text.replace("-", "$-$"), detail.replace("-", "$-$")
        text = rf"\textbf{{{text}}}" if cell.bold else text
        return rf"{text} {{\scriptsize {detail}}}" if detail else text

    lines = [
        r"% Needs \usepackage{booktabs,adjustbox}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escape_latex(table.caption)}}}",
        rf"\label{{tab:{table.name}}}",
        r"\begin{adjustbox}{max width=\linewidth, max totalheight=0.85\textheight}",
        rf"\begin{{tabular}}{{{''.join('r' if numeric else 'l' for numeric in table.numeric)}}}",
        r"\toprule",
        " & ".join(map(_escape_latex, table.header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(show, row)) + r" \\" for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        *(rf"\par{{\footnotesize\raggedright {_escape_latex(note)}\par}}" for note in notes),
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def csv(frame: pd.DataFrame) -> str:
    def guard(value: object) -> object:
        is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@"))
        return f"'{value}" if is_formula else value

    frame = frame.rename(columns={"entrant": "framework"}).map(guard).rename(columns=guard)
    return frame.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def terminal(table: Table, width: int) -> Iterator[RichTable]:
    """Columns that do not fit in `width` continue in another table, so nothing is folded or cut."""
    columns = [
        [Text(title), *(Text.assemble(c.text, (c.detail and f" {c.detail}", "dim")) for c in cells)]
        for title, *cells in zip(table.header, *table.rows, strict=True)
    ]
    sizes = [2 + max(text.cell_len for text in column) for column in columns]
    parts = [[0, 1]]
    for index in range(2, len(columns)):
        if sum(sizes[i] for i in parts[-1]) + sizes[index] > width:
            parts.append([0])
        parts[-1].append(index)
    for part in parts:
        shown = RichTable(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), show_edge=False)
        for i in part:
            justify: JustifyMethod = "right" if table.numeric[i] else "left"
            shown.add_column(columns[i][0], justify=justify, overflow="fold")
        for row in zip(*(columns[i][1:] for i in part), strict=True):
            shown.add_row(*row)
        yield shown
