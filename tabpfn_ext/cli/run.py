"""`tabpfn-ext run`, which is also `runbenchmark.py`."""

import shlex
import signal
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tabpfn_ext.cli._command import Command
from tabpfn_ext.cli._options import (
    backbone_option,
    data_option,
    device_option,
    table_options,
    task_option,
)

if TYPE_CHECKING:
    from tabpfn_ext.harness.plugins import Registry
    from tabpfn_ext.harness.request import Request

INTERRUPTED = 130


@click.command("run", cls=Command, context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("frameworks", metavar="FRAMEWORK[,FRAMEWORK...]")
@click.argument("benchmark", default="test")
@click.argument("constraint", required=False)
@task_option
@click.option(
    "-f", "--fold", "folds", multiple=True, type=int, metavar="FOLD...", help="Only these folds."
)
@click.option(
    "--folds",
    "n_folds",
    type=int,
    metavar="N",
    help="Split a table's file into N folds.  [default: the constraint's]",
)
@data_option
@click.option(
    "-o",
    "--outdir",
    "out_dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="results",
    show_default=True,
    help="Where results.csv and the run's folder go.",
)
@click.option(
    "-p",
    "--parallel",
    "workers",
    type=click.IntRange(1, 1024),
    metavar="JOBS",
    help="Workers, which divide the cores and GPUs among them.",
)
@click.option(
    "-X",
    "--extra",
    "extras",
    multiple=True,
    metavar="KEY=VALUE",
    help="f.[FRAMEWORK.]PARAM=VALUE, seed=N, t.max_runtime_seconds=N or t.cores=N.",
)
@click.option(
    "--sweep",
    "sweeps",
    multiple=True,
    metavar="[FRAMEWORK.]PARAM=V1,V2,...",
    help="Run each of these values. Several sweeps run in every combination.",
)
@click.option(
    "--seeds",
    multiple=True,
    type=click.IntRange(0, 2**31 - 1),
    metavar="N...",
    help="Run everything with each of these seeds.",
)
@click.option("--resume", is_flag=True, help="Skip finished folds, and retry failed ones.")
@backbone_option
@device_option
@table_options
@click.option(
    "--ray",
    "ray_address",
    is_flag=False,
    flag_value="local",
    metavar="[ADDRESS]",
    help="Run on the Ray cluster at ADDRESS, or on a private one.",
)
@click.option("-m", "--mode", type=click.Choice(["local"]), hidden=True, expose_value=False)
@click.pass_context
def command(context: click.Context, **options: Any) -> None:
    """Benchmark frameworks on a suite or a table.

    FRAMEWORK is a name, or any scikit-learn estimator as MODULE:CLASS.
    BENCHMARK is a suite's name (by default `test`, which needs no network), a YAML file,
    openml/t/N, openml/s/N, or a table's file. CONSTRAINT sets folds, time and cores;
    by default, 10 folds with no limit. `tabpfn-ext list` shows the names.
    """
    from tabpfn_ext.cli._console import load_registry

    registry = load_registry()
    context.exit(_run(_request(registry, **options), registry, _resume_command(context)))


def _request(
    registry: "Registry",
    frameworks: str,
    benchmark: str,
    constraint: str | None,
    tasks: tuple[str, ...],
    n_folds: int | None,
    **options: Any,
) -> "Request":
    from tabpfn_ext.cli._settings import read_settings
    from tabpfn_ext.datasets.benchmarks import load_benchmark
    from tabpfn_ext.datasets.constraints import load_constraint
    from tabpfn_ext.harness.request import Request
    from tabpfn_ext.harness.variants import expand

    def take(*names: str) -> dict[str, Any]:
        return {name: options.pop(name) for name in names}

    settings = read_settings(**take("extras", "backbone", "device", "sweeps", "seeds"))
    table = take("target", "type", "group", "time", "drop", "keep")
    chosen = [registry.framework(name.strip()) for name in frameworks.split(",")]
    return Request(
        expand(chosen, settings.choices),
        load_benchmark(benchmark, registered=registry.suites, folds=n_folds, **table).select(tasks),
        replace(load_constraint(constraint), **settings.limits),
        seeds=settings.seeds,
        **options,
    )


def _run(request: "Request", registry: "Registry", resume_command: str) -> int:
    """Run, report and return the exit code."""
    from tabpfn_ext.cli._display import RunDisplay
    from tabpfn_ext.cli._summary import show_summary
    from tabpfn_ext.harness.runner import Runner
    from tabpfn_ext.results.columns import has_failed

    display = RunDisplay()
    runner = Runner(request, registry, display)
    on_terminate = signal.signal(signal.SIGTERM, signal.default_int_handler)  # SLURM's Ctrl-C
    try:
        runner.run()
    except (KeyboardInterrupt, OSError) as error:
        if runner.rows or isinstance(error, KeyboardInterrupt):
            display.say(f"Stopped. Finished folds are kept. To go on:\n  {resume_command}")
        if isinstance(error, OSError):
            raise
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, on_terminate)
        display.stop()
        for problem in registry.problems:
            display.say(problem)

    show_summary(runner.rows)
    display.say(f"Results: {request.out_dir / 'results.csv'}")
    if failed := sum(map(has_failed, runner.rows)):
        display.say(
            f"{failed} of {len(runner.rows)} folds failed; see logs/ in the run's folder. "
            f"To retry them:\n  {resume_command}"
        )
    return 1 if failed else 0


def _resume_command(context: click.Context) -> str:
    arguments = [word for word in context.meta["arguments"] if word != "--resume"]
    program = sys.orig_argv[: len(sys.orig_argv) - len(context.meta["arguments"])]
    return shlex.join([*program, *arguments, "--resume"])
