"""Finding plugins and collecting what they register. One plugin's fault never stops another."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import pluggy

from tabpfn_ext import __version__
from tabpfn_ext.adapters.any_estimator import estimator_framework
from tabpfn_ext.datasets.names import plain_name, unknown_name
from tabpfn_ext.harness import builtin, hooks
from tabpfn_ext.harness.definitions import BOTH_TYPES, Framework, Suite
from tabpfn_ext.results.columns import RESERVED_COLUMNS, Metric

BUILTIN = "built in"
# The estimator whose defaults are not those of the framework of the same name.
FRAMEWORK_OF_CLASS = {"ForestTabPFN": "Boosted-TabPFN"}


class Registry:
    """Everything registered, by name, and the problems met on the way."""

    def __init__(self) -> None:
        self.frameworks: dict[str, Framework] = {}
        self.suites: dict[str, Path] = {}
        self.metrics: dict[str, Metric] = {}
        self.problems: list[str] = []
        self._owners: dict[tuple[type, str], str] = {
            (Metric, name): BUILTIN for name in RESERVED_COLUMNS
        }
        self._observers: dict[str, pluggy.HookCaller] = {}

        self._add(BUILTIN, builtin, __version__)
        for entry in sorted(entry_points(group=hooks.GROUP), key=lambda entry: entry.name):
            with self._blaming(entry.name, "was not loaded"):
                self._add(entry.name, entry.load(), entry.dist.version if entry.dist else "")

    def framework(self, name: str) -> Framework:
        """Find a framework, ignoring case as AMLB does, or make one of MODULE:CLASS."""
        for framework in self.frameworks.values():
            if framework.name.casefold() == name.casefold():
                return framework
        module, _, estimator = name.rpartition(":")
        # Our own estimators need the run's backbone, which only their frameworks give them.
        is_foreign = module.partition(".")[0] not in ("", "tabpfn_ext")
        if is_foreign and re.fullmatch(r"\w+(\.\w+)*:\w+", name):
            self.frameworks[name] = estimator_framework(name)
            return self.frameworks[name]
        stem = re.sub("(Classifier|Regressor)$", "", estimator)
        meant = plain_name(FRAMEWORK_OF_CLASS.get(stem, stem))
        for known in self.frameworks:
            if plain_name(known) == meant:
                raise ValueError(f"Unknown framework {name!r}. Did you mean {known!r}?")
        error = unknown_name("framework", name, self.frameworks)
        raise ValueError(
            f"{error} Any scikit-learn estimator runs as MODULE:CLASS, such as "
            "xgboost:XGBClassifier."
        )

    def owner(self, kind: type, name: str) -> str:
        """Name the plugin that registered a Framework, Suite or Metric."""
        return self._owners[kind, name.casefold()]

    def notify(self, row: Mapping[str, str], folder: Path) -> None:
        """Show a finished fold to the observers. One that raises is not called again."""
        for plugin in list(self._observers):
            observer = self._observers.pop(plugin)
            with self._blaming(plugin, "no longer observes this run"):
                observer(row=dict(row), folder=folder)
                self._observers[plugin] = observer

    def _add(self, plugin: str, module: object, version: str) -> None:
        # Each plugin gets a manager of its own: in a shared one, the first plugin to raise an
        # exception would keep the others' hooks from being called.
        manager = pluggy.PluginManager(hooks.GROUP)
        manager.add_hookspecs(hooks)
        manager.register(module, plugin)
        manager.check_pending()
        frameworks = _collect(manager.hook.register_frameworks, Framework)
        suites = _collect(manager.hook.register_benchmarks, Suite)
        metrics = _collect(manager.hook.register_metrics, Metric)
        for framework in frameworks:
            _check_literals(framework)

        for framework in self._claim(plugin, frameworks):
            version_of_framework = framework.version or version
            self.frameworks[framework.name] = replace(framework, version=version_of_framework)
        self.suites |= {suite.name: Path(suite.path) for suite in self._claim(plugin, suites)}
        self.metrics |= {metric.name: metric for metric in self._claim(plugin, metrics)}
        self._observers[plugin] = manager.hook.fold_finished

    def _claim(self, plugin: str, items: list[Any]) -> Iterator[Any]:
        for item in items:
            key = type(item), item.name.casefold()
            if key in self._owners:
                self.problems.append(
                    f"Plugin {plugin!r}: the {key[0].__name__.lower()} name {item.name!r} is "
                    f"taken ({self._owners[key]}), so this one is left out."
                )
            else:
                self._owners[key] = plugin
                yield item

    @contextmanager
    def _blaming(self, plugin: str, consequence: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.problems.append(
                f"Plugin {plugin!r} {consequence}: {type(error).__name__}: {error}"
            )


def _collect(hook: pluggy.HookCaller, kind: type) -> list[Any]:
    items = [item for returned in hook() for item in returned]
    for item in items:
        if type(item) is not kind:
            raise TypeError(f"{hook.name} must return {kind.__name__} objects, not {item!r}")
        if not re.fullmatch(r"\w[\w-]{0,79}", item.name):  # type: ignore[attr-defined]
            raise ValueError(f"{item!r} needs a name of letters, digits, `_` and `-`")
        types = getattr(item, "types", BOTH_TYPES)
        if not types or not set(types) <= set(BOTH_TYPES):
            raise ValueError(f"`types` must be a tuple of {' or '.join(BOTH_TYPES)}, not {types!r}")
    return items


def _check_literals(framework: Framework) -> None:
    try:
        ast.literal_eval(repr(dict(framework.params)))
    except (ValueError, SyntaxError):
        raise ValueError(f"the params of {framework.name} must be Python literals") from None
