"""Options that the commands around a backbone share."""

from pathlib import Path

import click

backbone = click.option(
    "--backbone", default="auto", show_default=True, help="auto, v2, mini or a path."
)
device = click.option(
    "--device", default="auto", show_default=True, help="auto, cpu, cuda or cuda:N."
)
precision = click.option(
    "--precision", type=click.Choice(["auto", "float32"]), default="auto", show_default=True
)
data_dir = click.option(
    "-i",
    "--input",
    "data_dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="TABPFN_EXT_DATA",
    help="Offline tables, as SUITE/NAME.parquet. Default: OpenML.",
)
tasks = click.option("-t", "--task", "tasks", multiple=True, help="Only this table; repeatable.")
