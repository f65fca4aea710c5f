"""`tabpfn-ext list`."""

import click

from tabpfn_ext.cli._command import Command


@click.command("list", cls=Command)
def command() -> None:
    """Show frameworks, benchmarks and plugins' metrics."""
    from rich import box
    from rich.table import Column, Table

    from tabpfn_ext.cli._console import load_registry, plain_console
    from tabpfn_ext.harness.hooks import Framework, Metric, Suite

    registry = load_registry()
    sections: dict[tuple[type, str], dict[str, str]] = {
        (Framework, "framework"): {
            name: framework.description + _only_for(framework.types)
            for name, framework in registry.frameworks.items()
        },
        (Suite, "benchmark"): {name: str(path) for name, path in registry.suites.items()},
        (Metric, "metric"): {
            name: f"{'higher' if metric.higher_is_better else 'lower'} is better"
            for name, metric in registry.metrics.items()
        },
    }
    for (kind, title), entries in sections.items():
        columns = Column(title, no_wrap=True), "from", Column("", overflow="fold")
        table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
        for name, detail in entries.items():
            table.add_row(name, registry.owner(kind, name), detail)
        if entries:
            plain_console().print(table)


def _only_for(types: tuple[str, ...]) -> str:
    return f" ({types[0]} only)" if len(types) == 1 else ""
