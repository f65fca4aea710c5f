"""Options that commands share."""

from collections.abc import Callable
from functools import reduce
from pathlib import Path

import click

from tabpfn_ext.datasets.tasks import TASK_TYPES

POSITIVE = click.IntRange(min=1)

task_option = click.option(
    "-t", "--task", "tasks", multiple=True, metavar="TASK...", help="Only these tasks."
)
data_option = click.option(
    "-i",
    "--indir",
    "data_dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="TABPFN_EXT_DATA",
    show_envvar=True,
    help="Read the suites' tables from DIRECTORY/SUITE/NAME.parquet, not from OpenML.",
)
backbone_option = click.option(
    "--backbone", default="auto", metavar="NAME", help="auto, v2, mini or a path."
)
device_option = click.option(
    "--device", default="auto", metavar="NAME", help="auto, cpu, cuda, cuda:N or mps."
)
target_option = click.option("--target", metavar="COLUMN", help="The column to predict.")


def together(*options: Callable) -> Callable:
    """Return one decorator that adds these options, in this order."""
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


# How to read and split a table of one's own.
table_options = together(
    target_option,
    click.option(
        "--type",
        type=click.Choice(TASK_TYPES),
        help="What kind of target it is.  [default: by its values]",
    ),
    click.option(
        "--group",
        metavar="COLUMN|none",
        help="Rows that share this column's value share a fold.  [default: a repeated id]",
    ),
    click.option("--time", metavar="COLUMN", help="Train on the past, test on what follows."),
    click.option("--drop", multiple=True, metavar="COLUMN...", help="Columns to leave out."),
    click.option(
        "--keep",
        multiple=True,
        metavar="COLUMN...",
        help="Columns that stay features, though they look like ids or row numbers.",
    ),
)
