"""`tabpfn-ext study`."""

from importlib import import_module
from pathlib import Path

import click

from tabpfn_ext.cli._options import (
    AmlbCommand,
    backbone_option,
    data_option,
    device_option,
    precision_option,
    task_option,
)

STUDIES = ["layers", "thresholds", "bias-variance", "learning-curves", "readout", "localization"]


@click.command(cls=AmlbCommand)
@click.argument("name", type=click.Choice(STUDIES))
@click.option("-o", "--output", required=True, type=click.Path(file_okay=False, path_type=Path))
@click.option("--size", type=click.Choice(["quick", "paper"]), default="quick", show_default=True)
@click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="FIELD=N",
    help="Change the size, as in queries=1000.",
)
@task_option
@data_option
@backbone_option
@device_option
@precision_option
def command(
    name: str,
    output: Path,
    size: str,
    changes: tuple[str, ...],
    tasks: tuple[str, ...],
    data_dir: Path | None,
    backbone: str,
    device: str,
    precision: str,
) -> None:
    """Run one of the papers' experiments: a CSV file and a figure. Run it again to resume."""
    import pandas as pd

    from tabpfn_ext.backbone.locate import resolve_backbone
    from tabpfn_ext.backbone.runtime import resolve_runtime
    from tabpfn_ext.report.style import figure_style, save_figure
    from tabpfn_ext.studies.setting import SIZES, Setting, write_rows

    study = import_module(f"tabpfn_ext.studies.{name.replace('-', '_')}")
    chosen = SIZES[size].changed(changes)
    runtime = resolve_runtime(device, precision)
    setting = Setting(
        resolve_backbone(backbone), runtime, output / "units", chosen, data_dir, tasks
    )
    click.echo(f"{name} [{setting.backbone.name}] on {runtime.device_name}, {runtime.precision}")
    rows = pd.DataFrame(study.run(setting))
    write_rows(rows, output / f"{name}.csv")
    with figure_style():
        save_figure(study.figure(rows), output / name)
    click.echo(study.summary(rows).to_string(float_format="{:.4f}".format))
    click.echo(f"Wrote {output / name}.csv, .png and .pdf")
