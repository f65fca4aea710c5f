"""`tabpfn-ext speed`."""

from pathlib import Path

import click

from tabpfn_ext.cli._options import (
    POSITIVE,
    AmlbCommand,
    backbone_option,
    data_option,
    device_option,
    precision_option,
    task_option,
)

CASES = (
    "ensemble",
    "official-size",
    "localization",
    "forest",
    "sharing",
    "scale",
    "queries",
    "predict",
)
SIZES = (10_000, 100_000, 1_000_000)


@click.command(cls=AmlbCommand)
@click.option("-o", "--output", required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--case", "cases", multiple=True, type=click.Choice(CASES), help="Repeatable. Default: all."
)
@click.option(
    "--engine",
    "engines",
    multiple=True,
    metavar="NAME",
    help="native, torch, compiled, graphs or compiled-graphs. Repeatable. Default: the usual one.",
)
@click.option(
    "--suite", "suites", multiple=True, metavar="NAME", help="In place of a case's own. Repeatable."
)
@click.option(
    "--random-weights", is_flag=True, help="Run every case on random weights of the official size."
)
@click.option(
    "--size",
    "sizes",
    multiple=True,
    type=click.IntRange(min=100),
    default=SIZES,
    show_default=True,
    help="Training rows in the case scale, and queries in the case queries. Repeatable.",
)
@click.option(
    "--repeats",
    type=POSITIVE,
    default=3,
    show_default=True,
    help="Timings of each run under 5 seconds.",
)
@click.option(
    "--sample",
    type=POSITIVE,
    default=300,
    show_default=True,
    help="Queries that LE-TabPFN answers per table.",
)
@click.option(
    "--stock-sample",
    type=POSITIVE,
    default=40,
    show_default=True,
    help="Of those, how many get a stock fit.",
)
@task_option
@data_option
@backbone_option
@device_option
@precision_option
def command(
    output: Path,
    cases: tuple[str, ...],
    engines: tuple[str, ...],
    suites: tuple[str, ...],
    random_weights: bool,
    sizes: tuple[int, ...],
    repeats: int,
    sample: int,
    stock_sample: int,
    tasks: tuple[str, ...],
    data_dir: Path | None,
    backbone: str,
    device: str,
    precision: str,
) -> None:
    """Time ours and stock tabpfn side by side. Run it again to resume."""
    from tabpfn_ext.backbone.locate import resolve_backbone
    from tabpfn_ext.backbone.runtime import checked_engine, resolve_runtime
    from tabpfn_ext.studies.setting import Setting, write_rows
    from tabpfn_ext.studies.speed import predict
    from tabpfn_ext.studies.speed.cases import measure
    from tabpfn_ext.studies.speed.plan import Plan
    from tabpfn_ext.studies.speed.summary import speed_ups

    runtime, units = resolve_runtime(device, precision), output.with_suffix(".units")
    engines = tuple(checked_engine(name, runtime.device) for name in dict.fromkeys(engines))
    setting = Setting(resolve_backbone(backbone), runtime, units, data_dir=data_dir, tasks=tasks)
    plan = Plan(engines or (runtime.engine,), suites, repeats, sample, stock_sample, sizes)
    click.echo(f"[{setting.backbone.name}] on {runtime.device_name}, {runtime.precision}")
    rows = measure(setting, plan, list(dict.fromkeys(cases or CASES)), random_weights)
    write_rows(rows, output)
    if "matmul_rate" in rows:
        click.echo(f"One large matrix product: {rows['matmul_rate'].max() / 1e9:,.0f} GFLOP/s")
    predicting = rows["case"] == "predict"
    for summarise, part in (speed_ups, rows[~predicting]), (predict.summary, rows[predicting]):
        if len(part) and len(summary := summarise(part)):
            click.echo(summary.to_string(index=False, float_format="{:.4f}".format, na_rep=""))
    click.echo(f"Wrote {output}")
