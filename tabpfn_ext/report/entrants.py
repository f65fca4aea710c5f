"""Telling configurations apart. An entrant is a framework in one configuration."""

import ast
from collections.abc import Mapping

import pandas as pd

from tabpfn_ext.results.columns import REGRESSION

# In the order in which a label uses them to set an entrant apart.
SETTINGS = [
    *("framework", "backbone", "params", "constraint", "version", "package_version"),
    *("n_estimators", "device", "precision", "engine", "heads_tasks", "heads_sha256"),
    *("backbone_sha256", "regressor_sha256", "max_runtime_seconds"),
]
# Parameters such as backbone="auto" say less than the column that records the outcome.
_RECORDED = ("backbone", "n_estimators", "device", "precision")
# Settings that the user does not choose, and that one run may fill in differently for each task.
# Each comes with the columns that it follows.
_FOLLOWS_THE_TASK = {
    "backbone_sha256": ["problem"],
    "regressor_sha256": ["problem"],
    "heads_sha256": ["problem"],
    "heads_tasks": ["problem"],
    "n_estimators": ["task", "fold", "seed"],
    "max_runtime_seconds": ["task"],
}


def assign_entrants(attempts: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the attempts with an `entrant` column, and each entrant's settings by its label."""
    attempts = _with_one_setting_per_run(attempts)
    spellings = attempts[["params", *_RECORDED]].drop_duplicates()
    canonical = {
        tuple(row.values()): _canonical_params(row) for row in spellings.to_dict("records")
    }
    keys = attempts[spellings.columns].itertuples(index=False, name=None)
    attempts = attempts.assign(params=[canonical[key] for key in keys])
    entrants: list[dict[str, str]] = []
    owners = []
    stated = attempts[[*SETTINGS, "failed"]].drop_duplicates()
    stated = stated.assign(gaps=(stated[SETTINGS] == "").sum(axis=1))
    for row in stated.sort_values(["failed", "gaps", *SETTINGS]).to_dict("records"):
        settings = {name: row[name] for name in SETTINGS}
        # A failed fold may have recorded only some of its settings.
        matches = [
            number
            for number, entrant in enumerate(entrants)
            if row["failed"] and _could_be(settings, entrant)
        ]
        if not matches:
            matches = [len(entrants)]
            entrants.append(settings)
        owners += [row | {"entrant": number} for number in matches]

    table = pd.DataFrame(entrants)
    labels = _labels(table)
    attempts = attempts.merge(pd.DataFrame(owners).drop(columns="gaps"), how="left")
    attempts["entrant"] = attempts["entrant"].map(labels)
    return attempts, table.assign(label=labels).set_axis(pd.Index(labels, name="entrant"))


def find_entrants(entrants: pd.DataFrame, name: str) -> list[str]:
    """The entrants that a label or a framework's name stands for, ignoring case as AMLB does."""
    by_label = (entrants["label"].str.lower() == name.lower()) | (entrants.index == name)
    by_framework = entrants["framework"].str.lower() == name.lower()
    return list(entrants.index[by_label if by_label.any() else by_framework])


def new_labels(entrants: pd.DataFrame, names: Mapping[str, str]) -> pd.Series:
    """Rename whole labels, or the framework's name at the start of its labels."""
    labels = entrants["label"].copy()
    for old, new in names.items():
        for entrant in find_entrants(entrants, old):
            is_whole_label = entrant.lower() == old.lower()
            labels[entrant] = new if is_whole_label else new + entrant[len(old) :]
    if labels.duplicated().any():
        raise ValueError(f"--rename gives two frameworks the name {labels.mode()[0]!r}")
    return labels


def parse_params(text: str) -> dict:
    try:
        params = ast.literal_eval(text or "{}")
    except (ValueError, TypeError, SyntaxError):
        params = None  # AMLB writes the repr of any object
    return params if isinstance(params, dict) else {"params": text}


def _with_one_setting_per_run(attempts: pd.DataFrame) -> pd.DataFrame:
    """Keep a run one entrant where a recorded setting merely follows the task.

    A backbone has one checkpoint for classification and another for regression, and an automatic
    ensemble size depends on the table.
    """
    is_regression = attempts["problem"] == REGRESSION
    attempts = attempts.assign(
        regressor_sha256=attempts["backbone_sha256"].where(is_regression, ""),
        backbone_sha256=attempts["backbone_sha256"].mask(is_regression, ""),
    )
    chosen = ["framework", "backbone", "params", "constraint", "version", "package_version"]
    runs = attempts.groupby([*chosen, "device", "precision", "engine"]).ngroup()
    for setting, followed in _FOLLOWS_THE_TASK.items():
        stated = attempts[setting].mask(attempts["failed"] & (attempts[setting] == ""))
        variants = stated.groupby([runs, *(attempts[name] for name in followed)])
        follows = variants.transform("nunique").groupby(runs).transform("max") <= 1
        joined = attempts[setting].groupby(runs).agg(lambda values: _span(set(values) - {""}))
        attempts[setting] = attempts[setting].mask(follows, runs.map(joined))
    return attempts


def _span(values: set[str]) -> str:
    """Write no value, one value, or the least and the greatest of several whole numbers."""
    ordered = sorted(values, key=lambda value: (len(value), value))
    return " to ".join(dict.fromkeys(ordered[:1] + ordered[-1:]))


def _canonical_params(row: dict) -> str:
    params = parse_params(row["params"])
    redundant = {name for name in _RECORDED if row[name]}
    if str(params.get("n_estimators")) not in ("auto", row["n_estimators"]):
        redundant.discard("n_estimators")  # the model used fewer members than it was allowed
    redundant.add("_attempt")  # AMLB's mark on a retry
    return repr({key: params[key] for key in sorted(params, key=str) if key not in redundant})


def _could_be(partial: dict[str, str], entrant: dict[str, str]) -> bool:
    """Tell whether nothing that a failed fold recorded contradicts the entrant's settings."""
    if partial["constraint"] != entrant["constraint"]:  # which is known before a fold starts
        return False
    params = parse_params(partial["params"])
    for name in set(_RECORDED) - set(parse_params(entrant["params"])):
        if entrant[name] and str(params.pop(name, "auto")) not in ("auto", entrant[name]):
            return False
    return params == parse_params(entrant["params"]) and all(
        partial[name] in ("", entrant[name]) for name in SETTINGS if name != "params"
    )


def _labels(entrants: pd.DataFrame) -> pd.Series:
    """The framework, its backbone, and as few more settings as make the label unique."""
    checksums = entrants["backbone_sha256"]
    namesakes = checksums.where(checksums != "").groupby(entrants["backbone"]).transform("nunique")
    backbones = entrants["backbone"].where(
        namesakes < 2, entrants["backbone"] + " " + checksums.str[:8]
    )
    tags = {number: [name.strip()] if name.strip() else [] for number, name in backbones.items()}

    params = pd.DataFrame(
        [{key: repr(value) for key, value in parse_params(p).items()} for p in entrants["params"]]
    )
    details = pd.concat([params.fillna(""), entrants[SETTINGS[3:]]], axis=1)
    for name, values in details.items():
        rivals = entrants["framework"] + pd.Series(tags).map(repr)
        differs = values.groupby(rivals).transform("nunique") > 1
        for number, value in values[differs & (values != "")].items():
            shown = value[:8] if str(name).endswith("sha256") else value
            tags[number].append(f"{str(name).removesuffix('_sha256')}={shown}")

    brackets = pd.Series(tags).map(lambda parts: f" [{', '.join(parts)}]" if parts else "")
    labels = entrants["framework"] + brackets
    copy = labels.groupby(labels).cumcount()
    return labels.where(copy == 0, labels + " (" + (copy + 1).astype(str) + ")")
