"""`tabpfn-ext predict`."""

import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import click

from tabpfn_ext.cli._command import Command
from tabpfn_ext.cli._options import backbone_option, device_option, table_options

_INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("predict", cls=Command)
@click.argument("framework")
@click.argument("labelled_file", type=_INPUT)
@click.argument("new_file", type=_INPUT)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The CSV file to write.",
)
@table_options
@click.option(
    "--interval",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    help="For regression, the share of targets that should lie between `lower` and `upper`.",
)
@click.option(
    "-X", "--extra", "extras", multiple=True, metavar="KEY=VALUE", help="f.PARAM=VALUE or seed=N."
)
@backbone_option
@device_option
def command(
    framework: str,
    labelled_file: Path,
    new_file: Path,
    output: Path,
    interval: float,
    extras: tuple[str, ...],
    backbone: str,
    device: str,
    **table: Any,
) -> None:
    """Fit a framework on a labelled table, and predict the rows of another.

    The output has one row for each new row, in order: the id columns, `prediction`, and then a
    probability for each class or, for regression, `lower` and `upper`.
    """
    from tabpfn_ext.cli._console import load_registry, plain_console, saying_once
    from tabpfn_ext.cli._settings import read_settings
    from tabpfn_ext.datasets.cleaning import build_table
    from tabpfn_ext.datasets.folds import DEFAULT_FOLDS
    from tabpfn_ext.datasets.tasks import TableOptions
    from tabpfn_ext.datasets.user_files import LabelledFile
    from tabpfn_ext.harness.prediction import Predictor, write_answers
    from tabpfn_ext.harness.variants import expand
    from tabpfn_ext.harness.workers.fitting import run_details
    from tabpfn_ext.harness.workers.service import warnings_as_notes
    from tabpfn_ext.tables.words import AllLevelsNew

    say = saying_once()
    _check_output(output, labelled_file, new_file)
    settings = read_settings(extras, backbone, device)
    if settings.limits:
        raise ValueError("-Xt options limit a benchmark's folds; predict has none.")
    (variant,) = expand([load_registry().framework(framework)], settings.choices)
    known = LabelledFile(labelled_file, TableOptions(**table), new_file=new_file)
    for note in known.dataset.notes:
        say(note)
    chunks = known.read_new_rows(new_file, lambda note: say(f"{new_file.name}: {note}"))

    with warnings_as_notes(say):
        with warnings.catch_warnings():
            if known.dataset.groups is None:  # only new entities have a reason to be all new
                warnings.simplefilter("error", AllLevelsNew)
            first = next(chunks)  # so that a wrong file fails before the fit
        predictor, written = Predictor(variant, known.dataset, settings.seeds[0]), 0
        say(predictor.description)
        with plain_console(stderr=True).status("Fitting") as status:
            predictor.fit(interval, lambda: build_table(known.raw, DEFAULT_FOLDS))
            status.update("Predicting")
            for rows in write_answers(predictor, chain([first], chunks), output.resolve()):
                written += rows
                status.update(f"Predicted {written:,} rows")
    details = run_details(predictor.model)
    seen = details.get("context_rows")
    if seen and seen < len(known.dataset.labels) and not details.get("localized"):
        say(f"{variant.framework.name} used a random sample of {seen:,.0f} labelled rows.")
    say(f"Wrote {written:,} rows to {output}.")


def _check_output(output: Path, *inputs: Path) -> None:
    place = output.resolve()  # missing/../in.csv is in.csv, though it does not exist as written
    if place.exists() and any(map(place.samefile, inputs)):
        raise ValueError(f"{output} is an input. Give -o another file.")
    if output.suffix.lower() != ".csv":
        raise ValueError(f"The output is a CSV file, so {output} should end in .csv.")
