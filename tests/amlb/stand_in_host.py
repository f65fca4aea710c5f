"""A small host that treats adapters as the AutoML Benchmark does, for where that is not installed.

It takes AMLB's arguments, offers the few names of `amlb` that our bridge imports, and writes
AMLB's result and prediction files. The tests that use it also run against the real one.
"""

import argparse
import ast
import csv
import enum
import importlib
import logging
import re
import sys
from pathlib import Path
from types import SimpleNamespace

import arff
import numpy as np
import pandas as pd
import yaml
from sklearn import metrics

DatasetType = enum.Enum("DatasetType", "binary multiclass regression timeseries")


class Namespace(SimpleNamespace):
    """Keys are attributes, and one that is absent is None when asked for in brackets."""

    def __getitem__(self, key):
        return vars(self).get(key)

    def __contains__(self, key):
        return key in vars(self)

    def dict(self):
        return vars(self).copy()


class LabelEncoder:
    def __init__(self, labels):
        self.classes = sorted({label.strip().lower() for label in labels})

    def transform(self, labels):
        return np.array([float(self.classes.index(label.strip().lower())) for label in labels])


def feature(name, kind):
    is_nominal, is_number = isinstance(kind, list), kind == "REAL"
    return SimpleNamespace(
        name=name,
        data_type="category" if is_nominal else "number" if is_number else "string",
        is_numerical=lambda: is_number,
        is_categorical=lambda: is_nominal,
        label_encoder=LabelEncoder(kind) if is_nominal else None,
    )


class BenchmarkTask:
    def __init__(self, benchmark, task_def, task_config):
        self.benchmark, self._task_def, self.task_config = benchmark, task_def, task_config

    def setup(self):
        """Read the fold's two files."""
        described, splits = self._task_def.dataset, {}
        for part in ("train", "test"):
            (path,) = Path(expand(described.path)).glob(f"*_{part}_{self.task_config.fold}.arff")
            content = arff.loads(path.read_text())
            features = {name: feature(name, kind) for name, kind in content["attributes"]}
            frame = pd.DataFrame(content["data"], columns=list(features), dtype=object)
            X, y = frame.drop(columns=described.target), frame[[described.target]]
            splits[part] = SimpleNamespace(path=str(path), X=X, y=y)
        self._dataset = SimpleNamespace(
            type=DatasetType[described.type],
            target=features.pop(described.target),
            predictors=list(features.values()),
            release=lambda: None,
            **splits,
        )


def save_predictions(dataset, file, predictions, truth, probabilities, target_is_encoded, preview):
    columns = {}
    if target_is_encoded:
        classes = np.array(dataset.target.label_encoder.classes)
        columns = dict(zip(classes, probabilities.T, strict=True))
        predictions, truth = classes[predictions], classes[truth]
    file.parent.mkdir(parents=True)
    pd.DataFrame({**columns, "predictions": predictions, "truth": truth}).to_csv(file, index=False)


def scores(file):
    """Score a prediction file, taking its columns by position."""
    frame = pd.read_csv(file)
    probabilities, guess, truth = frame.iloc[:, :-2], frame.iloc[:, -2], frame.iloc[:, -1]
    if probabilities.empty:
        rmse = metrics.root_mean_squared_error(truth, guess)
        mae, r2 = metrics.mean_absolute_error(truth, guess), metrics.r2_score(truth, guess)
        return {"metric": "neg_rmse", "result": -rmse, "rmse": rmse, "mae": mae, "r2": r2}
    loss = metrics.log_loss(truth, probabilities)
    common = {"logloss": loss, "acc": metrics.accuracy_score(truth, guess)}
    if probabilities.shape[1] > 2:
        return {"metric": "neg_logloss", "result": -loss, **common}
    auc = metrics.roc_auc_score(truth, probabilities.iloc[:, 1])
    return {"metric": "auc", "result": auc, "auc": auc, **common}


def expand(path):
    return path.format(user=arguments.u, input=arguments.i, root="absent")


def read_yaml(path):
    return yaml.safe_load(Path(path).read_text())


def literal(text):
    return text if re.fullmatch(r"(?!True|False)[a-zA-Z/].*", text) else ast.literal_eval(text)


def offer_amlb(definition, overrides):
    """Make `amlb` importable, and the libraries that its interpreter lacks not so."""
    given = {key[2:]: value for key, value in overrides.items() if key.startswith("f.")}
    settings = Namespace(input_dir=arguments.i, f=Namespace(**given) if given else None)
    registry = SimpleNamespace(framework_definition=lambda name: (definition, name))
    resources = SimpleNamespace(get=lambda: registry, config=lambda: settings)
    sys.modules["amlb"] = SimpleNamespace(resources=resources)
    sys.modules["amlb.benchmark"] = SimpleNamespace(BenchmarkTask=BenchmarkTask)
    sys.modules["amlb.data"] = SimpleNamespace(DatasetType=DatasetType)
    sys.modules["amlb.results"] = SimpleNamespace(save_predictions=save_predictions)
    sys.modules["amlb.utils"] = SimpleNamespace(Namespace=Namespace)
    sys.modules.update(dict.fromkeys(["torch", "tabpfn", "pluggy", "skrub", "rich", "pydantic"]))


def run_fold(adapter, task, folder):
    config = task.task_config
    task.setup()
    config.type_ = task._dataset.type.name
    config.output_predictions_file = folder / str(config.fold) / "predictions.csv"
    row = {"task": task._task_def.name, "framework": arguments.framework, "fold": config.fold}
    row |= {"type": config.type_, "seed": config.seed, "info": ""}
    try:
        extras = adapter.run(task._dataset, config)
    except Exception as error:
        return row | {"info": f"{type(error).__name__}: {error}"[:200]}
    assert "predict_duration" in extras and all(map(np.isscalar, extras.values()))
    return extras | row | scores(config.output_predictions_file)


def main():
    user = read_yaml(Path(arguments.u, "config.yaml"))
    overrides = {key: literal(text) for key, text in (x.split("=") for x in arguments.X)}
    files = (Path(expand(path)) for path in user["frameworks"]["definition_file"])
    entries = {k: v for file in files if file.exists() for k, v in read_yaml(file).items()}
    definition = Namespace(**{"params": {}, **entries[arguments.framework]})

    session = Path(arguments.o, f"{arguments.framework.lower()}.local")
    (session / "logs").mkdir(parents=True)
    logging.basicConfig(filename=session / "logs" / "run.0.log", level=logging.INFO)
    offer_amlb(definition, overrides)
    sys.path.append(arguments.u)
    adapter = importlib.import_module(definition.module)
    adapter.setup(*definition.setup_args, version=definition.version)

    benchmark = SimpleNamespace(
        benchmark_path=arguments.benchmark,
        benchmark_name=Path(arguments.benchmark).stem,
        framework_name=arguments.framework,
        constraint_name=arguments.constraint,
    )
    constraint = read_yaml(Path(arguments.u, "benchmarks", "constraints.yaml"))[
        arguments.constraint
    ]
    seconds, rows = overrides.get("t.max_runtime_seconds", constraint["max_runtime_seconds"]), []
    for entry in read_yaml(arguments.benchmark):
        task_def = Namespace(**entry | {"dataset": Namespace(**entry["dataset"])})
        for fold in arguments.f:
            config = Namespace(fold=fold, seed=user["seed"], cores=-1, max_runtime_seconds=seconds)
            config.job_timeout_seconds = 2 * seconds
            task = BenchmarkTask(benchmark, task_def, config)
            rows.append(run_fold(adapter, task, session / "predictions" / task_def.name))
    with Path(arguments.o, "results.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, sorted({name for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("framework", "benchmark", "constraint", "-u", "-i", "-o"):
        parser.add_argument(name)
    parser.add_argument("-f", nargs="+", type=int, default=[0, 1])
    parser.add_argument("-X", action="append", default=[])
    arguments = parser.parse_args()
    main()
