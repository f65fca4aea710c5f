"""`tabpfn-ext prepare`."""

from pathlib import Path

import click

from tabpfn_ext.cli._command import Command
from tabpfn_ext.cli._options import data_option, task_option


@click.command("prepare", cls=Command)
@click.argument("benchmark", default="test")
@task_option
@data_option
@click.option(
    "-o",
    "--outdir",
    "input_dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="AMLB's input folder, its -i. By default OpenML's cache, as in AMLB.",
)
def command(
    benchmark: str, tasks: tuple[str, ...], data_dir: Path | None, input_dir: Path | None
) -> None:
    """Fetch a benchmark's tables, and write the files that AMLB reads.

    These are the folds, and definitions of the frameworks and benchmarks of installed plugins.
    """
    import openml
    from rich.progress import track

    from tabpfn_ext.amlb.inputs import define_plugins, write_folds
    from tabpfn_ext.cli._console import load_registry, plain_console, saying_once
    from tabpfn_ext.datasets.benchmarks import load_benchmark
    from tabpfn_ext.datasets.loading import TableError

    registry, say = load_registry(), saying_once()  # an outage reads the same for every table
    chosen = load_benchmark(benchmark, registered=registry.suites).select(tasks).tasks
    input_dir = input_dir or Path(openml.config.get_config_as_dict()["cachedir"])
    if names := define_plugins(registry, input_dir):
        say(f"AMLB now knows {', '.join(names)}.")
    ready = 0
    for task in track(chosen, "Preparing", console=plain_console(stderr=True), transient=True):
        try:
            write_folds(task, data_dir, input_dir)
            ready += 1
        except TableError as error:
            say(str(error))
    say(f"{ready} of {len(chosen)} tasks are ready; AMLB's input folder is {input_dir}.")
    if ready < len(chosen):
        raise SystemExit(1)
