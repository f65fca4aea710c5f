"""Joining entrants that differ in one parameter into a curve."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tabpfn_ext.report.entrants import parse_params
from tabpfn_ext.report.folds import FOLD, common_folds, on_shared_seeds
from tabpfn_ext.report.metrics import COMMON_SCORE, can_be_averaged
from tabpfn_ext.report.speed import fair_baselines, full_depth_of
from tabpfn_ext.report.statistics import ratio_interval

# A curve's entrants agree in these. Ensemble size and heads may follow from the parameter.
_FIXED = [
    *("framework", "backbone", "constraint", "version", "package_version", "device", "engine"),
    *("precision", "backbone_sha256", "max_runtime_seconds"),
]
_REPEAT = [*FOLD, "repeat"]


@dataclass(frozen=True)
class Curve:
    name: str  # the entrants' label, without the parameter
    param: str
    values: dict[str, Any]  # by entrant, in order


@dataclass(frozen=True)
class Sweep:
    """A curve's results on one suite, beside those of its baselines."""

    curve: Curve
    suite: str
    metric: str
    is_loss: bool
    hardware: str  # empty if nothing was timed
    datasets: int
    folds: int
    baseline: str  # the entrant that changes in score and time refer to
    points: pd.DataFrame  # a row per entrant: the baselines, then the curve in order
    paper: str = ""  # whose figures the columns `published_*` hold, if any

    @property
    def title(self) -> str:
        size = f"{self.datasets} dataset{'s' * (self.datasets > 1)}"
        suite = self.suite and f" of {self.suite}"
        return f"{self.curve.name} by {self.curve.param}, on {size}{suite}"

    @property
    def on_curve(self) -> pd.DataFrame:
        return self.points[self.points.index.isin(self.curve.values)]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def find_curves(entrants: pd.DataFrame) -> Iterator[Curve]:
    """Yield every set of two or more entrants that differ in the value of one parameter."""
    candidates: dict[tuple, dict[str, Any]] = defaultdict(dict)
    for entrant, settings in entrants.iterrows():
        params = parse_params(settings["params"])
        recorded = settings["n_estimators"]
        size = {"n_estimators": int(recorded)} if recorded.isdecimal() else {}
        for param, value in (size | params).items():
            others = repr({name: other for name, other in params.items() if name != param})
            candidates[str(param), others, *settings[_FIXED]][entrant] = value
    for (param, *_), values in candidates.items():
        groups = [values]
        if len(set(map(repr, values.values()))) < len(values):
            # A value occurs twice, so the ensemble size or the heads were varied as well.
            varied = entrants.loc[list(values)].groupby(["n_estimators", "heads_sha256"])
            groups = [{name: values[name] for name in group.index} for _, group in varied]
        for group in groups:
            if len(set(map(repr, group.values()))) == len(group) > 1:
                yield _curve(param, group, entrants)


def _curve(param: str, values: dict[str, Any], entrants: pd.DataFrame) -> Curve:
    def numbers_first(item: tuple[str, Any]) -> tuple:
        return (0, item[1]) if is_number(item[1]) else (1, str(item[1]))

    ordered = dict(sorted(values.items(), key=numbers_first))
    label, value = next(iter(ordered.items()))
    tag = f"{param}={value!r}"
    name = label.replace(f", {tag}", "").replace(f"{tag}, ", "").replace(f" [{tag}]", "")
    return Curve(name if tag in label else entrants.at[label, "framework"], param, ordered)


def measure_sweeps(
    runs: pd.DataFrame,
    timed: pd.DataFrame,
    entrants: pd.DataFrame,
    baselines: list[str],
    baseline_is_chosen: bool,
) -> list[Sweep]:
    """Measure each curve on each suite, with classification and regression apart."""
    sweeps = []
    scored = runs[runs["score"].notna()]
    for curve in find_curves(entrants):
        first = next(iter(curve.values))
        references = fair_baselines(first, baselines, entrants)
        if not baseline_is_chosen:  # against full depth, the time saved is the method's alone
            references = [*full_depth_of(first, entrants)[:1], *references]
        own = scored[scored["entrant"].isin(curve.values)]
        for (suite, _), part in own.groupby(["benchmark", "problem"]):
            chosen = scored["entrant"].isin([*references, *curve.values])
            rivals = scored[chosen & scored["dataset"].isin(part["dataset"])]
            if sweep := _measure(curve, suite, rivals, timed, list(dict.fromkeys(references))):
                sweeps.append(sweep)
    return sweeps


def _measure(
    curve: Curve, suite: str, runs: pd.DataFrame, timed: pd.DataFrame, references: list[str]
) -> Sweep | None:
    metric, is_loss = runs["metric"].iloc[0], bool(runs["is_loss"].iloc[0])
    if not can_be_averaged(runs):
        metric, is_loss = COMMON_SCORE[runs["problem"].iloc[0]], False
        runs = runs.assign(score=runs[metric]).dropna(subset="score")
    runs = common_folds(runs) if len(runs) else runs
    settings = [name for name in curve.values if name in set(runs["entrant"])]
    if len(settings) < 2:
        return None
    on_curve = runs["entrant"].isin(settings)
    # A baseline with fewer seeds must not cost the curve its spread, so it is paired later.
    runs = pd.concat([on_shared_seeds(runs[on_curve]), runs[~on_curve]])
    hardware, runs = _timed_on_one_hardware(runs, timed)
    references = [name for name in references if name in set(runs["entrant"])]
    baseline = (references or settings)[0]
    order = [*(name for name in references if name not in settings), *settings]
    points = pd.DataFrame([_point(runs, name, baseline, is_loss) for name in order], order)
    values = [str(curve.values.get(name, "")) for name in order]
    points = points.assign(
        suite=suite, param=curve.param, value=values, metric=metric, baseline=baseline
    )
    datasets, folds = runs["dataset"].nunique(), len(runs.drop_duplicates(FOLD))
    return Sweep(curve, suite, metric, is_loss, hardware, datasets, folds, baseline, points)


def _timed_on_one_hardware(runs: pd.DataFrame, timed: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """Take the times from the hardware that has most of them. Those of any other are left out."""
    keys = ["entrant", *FOLD, "seed"]
    times = timed[[*keys, "hardware", "seconds"]].merge(runs[keys])
    hardware = times["hardware"].mode()[0] if len(times) else ""
    runs = runs.drop(columns="seconds").merge(times[times["hardware"] == hardware], how="left")
    complete = runs["seconds"].notna().groupby(runs["entrant"]).transform("all")
    return hardware, runs.assign(seconds=runs["seconds"].where(complete))


def _point(runs: pd.DataFrame, entrant: str, baseline: str, is_loss: bool) -> dict[str, float]:
    own = _by_repeat(runs, entrant)
    point = {"seeds": own.index.get_level_values("repeat").nunique()}
    for name in ("score", "seconds", "exit_layer"):
        point[name], point[f"{name}_std"] = _over_seeds(own[name])

    pair = on_shared_seeds(runs[runs["entrant"].isin([entrant, baseline])])
    own, base = _by_repeat(pair, entrant).align(_by_repeat(pair, baseline), "inner", axis=0)
    lost = (base["score"] - own["score"]) * (-1 if is_loss else 1)
    scale = abs(_over_seeds(base["score"])[0]) or np.nan
    point["relative_loss"], point["relative_loss_std"] = _over_seeds(lost / scale)
    point["seconds_change"], _ = _over_seeds(own["seconds"] - base["seconds"])
    # As in the table of speed-ups, each fold's seeds are averaged before the ratio is taken.
    base_seconds, own_seconds = (side["seconds"].groupby(FOLD).mean() for side in (base, own))
    point["speedup"] = ratio_interval(base_seconds, own_seconds).value
    _, log_std = _over_seeds(np.log(base["seconds"] / own["seconds"]))
    point["time_saved"] = 1 - 1 / point["speedup"]
    point["time_saved_std"] = log_std / point["speedup"]  # to first order
    return point


def _by_repeat(runs: pd.DataFrame, entrant: str) -> pd.DataFrame:
    """Number each fold's seeds from 0, since under AMLB each fold has seeds of its own."""
    own = runs[runs["entrant"] == entrant].sort_values("seed")
    return own.assign(repeat=own.groupby(FOLD).cumcount()).set_index(_REPEAT)


def _over_seeds(values: pd.Series) -> tuple[float, float]:
    """The mean over datasets, and its standard deviation over the seeds that ran every fold."""
    table = values.unstack("repeat")
    mean = table.mean(axis=1).groupby(level="dataset").mean().mean()
    return mean, table.dropna(axis=1).groupby(level="dataset").mean().mean().std()
