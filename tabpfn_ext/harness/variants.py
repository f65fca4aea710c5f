"""From frameworks and the params given for them to the variants that a run compares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from tabpfn_ext.datasets.names import unknown_name
from tabpfn_ext.harness.definitions import Framework, Job


@dataclass(frozen=True)
class Choice:
    """The values given for one param: one value, or several for a sweep."""

    param: str  # `backbone` and `device` count as params here
    values: tuple[Any, ...]
    framework: str = ""  # the one that it is aimed at; empty means all


@dataclass(frozen=True)
class Variant:
    """A framework with one value for each param."""

    framework: Framework
    params: dict[str, Any]  # with the framework's defaults
    backbone: str = "auto"
    device: str = "auto"

    def job(self, task_type: str, seed: int = 0) -> Job:
        name = self.framework.name
        return Job(name, self.params, seed, self.backbone, self.device, type=task_type)


def described(**settings: Any) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items() if value)


def expand(frameworks: Sequence[Framework], choices: Sequence[Choice]) -> tuple[Variant, ...]:
    """Return each framework in every combination of the values that are meant for it."""
    by_name = {framework.name.casefold(): framework for framework in frameworks}
    for choice in choices:
        if choice.framework and choice.framework.casefold() not in by_name:
            listed = [framework.name for framework in by_name.values()]
            raise unknown_name("framework of this run", choice.framework, listed)
    return tuple(
        variant for framework in by_name.values() for variant in _variants(framework, choices)
    )


def _variants(framework: Framework, choices: Sequence[Choice]) -> Iterator[Variant]:
    grid: dict[str, tuple[Any, ...]] = {}
    for choice in choices:
        if choice.framework.casefold() not in ("", framework.name.casefold()):
            continue
        # By their text, because Python takes 1, 1.0 and True for one value, and models may not.
        values = tuple({repr(value): value for value in choice.values}.values())
        if repr(grid.setdefault(choice.param, values)) != repr(values):
            raise ValueError(
                f"{choice.param} is given twice for {framework.name}. To try several values, "
                f"write --sweep {framework.name}.{choice.param}=V1,V2 alone."
            )
    for combination in product(*grid.values()):
        given = dict(zip(grid, combination, strict=True))
        backbone, device = (str(given.pop(name, "auto")) for name in ("backbone", "device"))
        yield Variant(framework, {**framework.params, **given}, backbone, device)
