"""`tabpfn-ext check`."""

from typing import TYPE_CHECKING, Any

import click

from tabpfn_ext.cli._command import Command
from tabpfn_ext.cli._options import backbone_option, device_option

if TYPE_CHECKING:
    from tabpfn_ext.backbone.locate import BackboneFile
    from tabpfn_ext.backbone.runtime import Runtime


@click.command(cls=Command)
@backbone_option
@device_option
@click.option(
    "--rows",
    type=click.IntRange(min=50),
    default=500,
    show_default=True,
    help="Training rows of the table that is timed.",
)
@click.option(
    "--engine", "engines", multiple=True, metavar="NAME", help="Repeatable. Default: try them all."
)
@click.option(
    "--heads/--no-heads",
    default=True,
    help="Whether to check the exit heads, which a new backbone must train first.",
)
def command(backbone: str, device: str, rows: int, engines: tuple[str, ...], heads: bool) -> None:
    """Check each engine's parity with stock tabpfn and its speed, and the exit heads.

    A backbone's name checks its classifier and its regressor.
    """
    from tabpfn_ext.backbone.runtime import checked_engine, resolve_runtime
    from tabpfn_ext.studies import check

    runtime = resolve_runtime(device)
    named = [checked_engine(name, runtime.device) for name in dict.fromkeys(engines)]
    failed: set[str] = set()
    for file in check.checkpoints(backbone):
        usable = _try_engines(file, runtime, named)
        parity = check.parity(file, runtime, usable)
        _show("Parity with stock tabpfn, in probabilities", parity, "{:.1e}")
        failed.update(parity["engine"][~parity["holds"]])
        if file.task == "regression":
            continue
        title = f"Fit and predict, {rows:,} training rows, 4 estimators, median seconds"
        _show(title, check.speed(file, runtime, usable, rows, exits=heads), "{:.2f}")
        if heads:
            title = f"Exit heads, on {check.HEAD_TASKS} synthetic tasks"
            _show(title, check.head_quality(file, runtime), "{:.3f}")
    if failed:
        names = ", ".join(sorted(failed))
        raise click.ClickException(f"Parity does not hold: do not rely on {names} here.")


def _try_engines(file: "BackboneFile", runtime: "Runtime", named: list[str]) -> list[str]:
    """Return the engines that run. Those that were named, or else the default one, must."""
    from tabpfn_ext.backbone.load import load_network
    from tabpfn_ext.backbone.runtime import ENGINES
    from tabpfn_ext.studies.check import usable_engines

    network = load_network(file, runtime)
    click.echo(f"Backbone {file.name} for {file.task} (SHA-256 {file.sha256[:12]})")
    click.echo(f"On {runtime.device_name}: {runtime.precision}, the {network.layers.name} engine")
    if network.engine_note:
        click.echo(network.engine_note)

    tried = named or ENGINES[runtime.device.type]
    click.echo(f"Trying {', '.join(tried)}. Compiling takes about a minute the first time.")
    usable, reasons = usable_engines(file, runtime, tried)
    if not usable or (reasons and (named or network.layers.name not in usable)):
        raise click.ClickException(" ".join(reasons))
    click.echo("".join(f"{reason}\n" for reason in reasons))
    return usable


def _show(title: str, table: Any, digits: str) -> None:
    click.echo(f"{title}\n{table.to_string(index=False, float_format=digits.format)}\n")
