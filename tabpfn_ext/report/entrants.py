"""Telling configurations apart. An entrant is a framework in one configuration."""

import ast

import pandas as pd

SETTINGS = [
    *("framework", "backbone", "params", "n_estimators", "device", "precision", "constraint"),
    *("version", "heads_tasks", "heads_sha256", "backbone_sha256"),
]
# Parameters such as backbone="auto" say less than the column that records the outcome.
_RECORDED = ("backbone", "n_estimators", "device", "precision")


def assign_entrants(attempts: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the attempts with an `entrant` column, and each entrant's settings by its label."""
    attempts = attempts.assign(
        params=[_canonical_params(row) for row in attempts.to_dict("records")]
    )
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
    return attempts, table.set_axis(pd.Index(labels, name="entrant"))


def find_entrants(entrants: pd.DataFrame, name: str) -> list[str]:
    """The entrants that a label or a framework's name stands for, ignoring case as AMLB does."""
    by_label = entrants.index.str.lower() == name.lower()
    by_framework = entrants["framework"].str.lower() == name.lower()
    return list(entrants.index[by_label if by_label.any() else by_framework])


def _parse_params(text: str) -> dict:
    try:
        params = ast.literal_eval(text or "{}")
    except (ValueError, TypeError, SyntaxError):
        params = None  # AMLB writes the repr of any object
    return params if isinstance(params, dict) else {"params": text}


def _canonical_params(row: dict) -> str:
    recorded = [name for name in _RECORDED if row[name]]
    params = _parse_params(row["params"])
    return repr({key: params[key] for key in sorted(params, key=str) if key not in recorded})


def _could_be(partial: dict[str, str], entrant: dict[str, str]) -> bool:
    params = _parse_params(partial["params"])
    for name in _RECORDED:
        if entrant[name] and str(params.pop(name, "auto")) not in ("auto", entrant[name]):
            return False
    return params == _parse_params(entrant["params"]) and all(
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
        [{key: repr(value) for key, value in _parse_params(p).items()} for p in entrants["params"]]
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
