"""`tabpfn-ext study`."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from tabpfn_ext.cli._command import Command
from tabpfn_ext.cli._study_setting import read_setting, setting_options

EXIT_STUDIES = ["layers", "thresholds"]
STUDIES = [*EXIT_STUDIES, "bias-variance", "learning-curves", "readout", "localization"]


@click.command(cls=Command)
@click.argument("name", type=click.Choice(STUDIES))
@click.argument("benchmark", required=False)
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--size", type=click.Choice(["quick", "paper"]), default="quick", show_default=True)
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="FIELD=N",
    help="Change the size, as in queries=1000.",
)
@setting_options
def command(
    name: str,
    benchmark: str | None,
    output: Path,
    size: str,
    changes: tuple[str, ...],
    **options: Any,
) -> None:
    """Run one of the papers' experiments: a CSV file and a figure. Run it again to resume.

    BENCHMARK is any suite or table that `run` takes; by default, the paper's suites.
    """
    import pandas as pd

    from tabpfn_ext.files import write_text
    from tabpfn_ext.report.formats import csv
    from tabpfn_ext.report.style import figure_style, save_figure
    from tabpfn_ext.studies.setting import SIZES

    study = import_module(f"tabpfn_ext.studies.{name.replace('-', '_')}")
    chosen = SIZES[size]
    if name in EXIT_STUDIES:  # that paper runs each fold once
        chosen = replace(chosen, repeats=1)
    chosen = chosen.changed(changes, study.SIZE_FIELDS)
    setting = read_setting(output / "units", [benchmark] if benchmark else [], **options)
    rows = pd.DataFrame(study.run(replace(setting, size=chosen, uses_heads=name in EXIT_STUDIES)))
    if rows.empty:
        raise ValueError("No classification table could be loaded, and the studies need one.")
    write_text(output / f"{name}.csv", csv(rows))
    with figure_style():
        save_figure(study.figure(rows), output / name)
    click.echo(study.summary(rows).to_string(float_format="{:.4f}".format))
    click.echo(f"Wrote {output / name}.csv, .png and .pdf")
