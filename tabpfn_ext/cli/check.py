"""`tabpfn-ext check`."""

import click

from tabpfn_ext.cli._options import backbone_option, device_option


@click.command()
@backbone_option
@device_option
@click.option(
    "--rows",
    type=click.IntRange(min=50),
    default=500,
    show_default=True,
    help="Training rows of the table that is timed.",
)
def command(backbone: str, device: str, rows: int) -> None:
    """Check parity with stock tabpfn, the exit heads and the speed, on this machine."""
    from tabpfn_ext.backbone.load import load_network
    from tabpfn_ext.backbone.locate import resolve_backbone
    from tabpfn_ext.backbone.runtime import resolve_runtime
    from tabpfn_ext.studies import check

    file, runtime = resolve_backbone(backbone), resolve_runtime(device)
    click.echo(f"Backbone {file.name} (SHA-256 {file.sha256[:12]}) on {runtime.device_name}")
    click.echo(f"{runtime.precision}, {load_network(file, runtime).layers.name} kernel")

    click.echo("\nParity with stock tabpfn, in probabilities")
    parity = check.parity(file, runtime)
    click.echo(parity.to_string(index=False, float_format="{:.1e}".format))
    click.echo(f"\nExit heads, on {check.HEAD_TASKS} synthetic tasks")
    click.echo(
        check.head_quality(file, runtime).to_string(index=False, float_format="{:.3f}".format)
    )
    click.echo(
        f"\nFit and predict, {rows:,} training rows, 4 estimators, median of {check.REPEATS}"
    )
    click.echo(
        check.speed(file, runtime, rows).to_string(index=False, float_format="{:.2f}".format)
    )
    if not parity["holds"].all():
        raise click.ClickException("Parity does not hold: do not rely on this backbone here.")
