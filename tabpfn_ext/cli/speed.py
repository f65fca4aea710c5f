"""`tabpfn-ext speed`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from tabpfn_ext.cli._command import Command
from tabpfn_ext.cli._options import POSITIVE
from tabpfn_ext.cli._study_setting import read_setting, setting_options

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


@click.command(cls=Command)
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
    "--suite",
    "suites",
    multiple=True,
    metavar="NAME",
    help="A suite or a table's file, in place of a case's own. Repeatable.",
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
@setting_options
def command(
    output: Path,
    cases: tuple[str, ...],
    engines: tuple[str, ...],
    random_weights: bool,
    sizes: tuple[int, ...],
    repeats: int,
    sample: int,
    stock_sample: int,
    **options: Any,
) -> None:
    """Time ours beside stock tabpfn and other rivals. Run it again to resume."""
    from tabpfn_ext.backbone.runtime import checked_engine
    from tabpfn_ext.files import write_text
    from tabpfn_ext.report.formats import csv
    from tabpfn_ext.studies.speed.cases import measure
    from tabpfn_ext.studies.speed.summary import summaries
    from tabpfn_ext.studies.speed.turns import Plan

    setting = read_setting(output.with_suffix(".units"), **options)
    runtime = setting.runtime
    named = tuple(checked_engine(name, runtime.device) for name in dict.fromkeys(engines))
    plan = Plan(repeats, named or (runtime.engine,), sample, stock_sample, sizes)
    setting = replace(setting, runtime=replace(runtime, engine=plan.engines[0]))
    rows = measure(setting, plan, list(dict.fromkeys(cases or CASES)), random_weights)
    write_text(output, csv(rows))
    for summary in summaries(rows):
        click.echo(summary.to_string(index=False, float_format="{:.4f}".format, na_rep=""))
    click.echo(f"Wrote {output}")
