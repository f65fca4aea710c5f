"""Any installed scikit-learn estimator as a framework, named MODULE:CLASS.

Only a worker imports the module, so heavy imports happen inside the functions.
"""

import io
import pkgutil
from contextlib import redirect_stdout
from importlib import metadata
from typing import Any

from tabpfn_ext.harness.definitions import BOTH_TYPES, Framework, Hardware, Job
from tabpfn_ext.results.columns import CLASSIFICATION, REGRESSION

from .pretrained import hardware_of


def estimator_framework(name: str) -> Framework:
    package = name.partition(":")[0].partition(".")[0]
    distributions = metadata.packages_distributions().get(package)
    version = metadata.version(distributions[0]) if distributions else ""
    return Framework(name, _build, version=version, load=_load, types=BOTH_TYPES)


def _build(job: Job) -> Any:
    from sklearn.pipeline import make_pipeline
    from sklearn.utils import get_tags
    from skrub import StringEncoder, tabular_pipeline

    from tabpfn_ext.tables.encoding import TableEncoder

    estimator = _estimator(job)
    # Trees and foundation models take gaps, and read a category from its code.
    if get_tags(estimator).input_tags.allow_nan:
        return make_pipeline(TableEncoder(), estimator)
    # The others need categories spread over columns, gaps filled and numbers on one scale.
    pipeline = tabular_pipeline(estimator)
    pipeline[0].set_params(high_cardinality=StringEncoder(random_state=job.seed))
    return pipeline


def _estimator(job: Job) -> Any:
    """Return the estimator with its params, and with the run's seed, cores and device."""
    from sklearn.base import is_classifier, is_regressor

    try:
        kind = pkgutil.resolve_name(job.framework)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"It cannot be imported: {error}") from error
    if not (isinstance(kind, type) and hasattr(kind, "__sklearn_tags__")):
        raise ValueError("It is not the class of a scikit-learn estimator.")
    estimator = kind(**job.params)
    if is_classifier(estimator) if job.is_regression else is_regressor(estimator):
        other = CLASSIFICATION if job.is_regression else REGRESSION
        raise ValueError(f"{job.framework} is for {other} only, not for {job.type}.")
    # A library's own choice of a GPU could not be recorded, so `auto` means the CPU.
    device = "cpu" if job.device == "auto" else job.device
    settings = {"random_state": job.seed, "n_jobs": job.cores, "device": device}
    accepted = settings.keys() & estimator.get_params().keys() - job.params.keys()
    return estimator.set_params(**{name: settings[name] for name in accepted})


def _load(job: Job) -> Hardware:
    from tabpfn_ext.harness.timing import warm_up

    model = _build(job)
    try:
        with redirect_stdout(io.StringIO()):  # what it prints about a toy table is of no use
            warm_up(model, job.is_regression)
    except ValueError as error:
        # The toy table may be too short for the params. An invalid param is a TypeError as well.
        if isinstance(error, TypeError):
            raise
    if job.device in ("auto", "cpu") or "device" not in model[-1].get_params():
        return Hardware()
    from tabpfn_ext.backbone.runtime import resolve_runtime

    return hardware_of(resolve_runtime(job.device))
