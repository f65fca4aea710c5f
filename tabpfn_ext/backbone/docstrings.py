"""What the estimators document in the same words."""

from collections.abc import Callable
from typing import TypeVar

Documented = TypeVar("Documented", bound=Callable)

_SHARED = {
    "{runtime parameters}": """backbone : {"auto", "v2", "mini"} or path, default="auto"
        The weights. `"auto"` is the official TabPFN v2 if it can be had, else the bundled `mini`.
    device : {"auto", "cpu", "cuda", "cuda:N", "mps"}, default="auto"
        `"auto"` is the first CUDA GPU if there is one, else the CPU.
    precision : {"auto", "float32"}, default="auto"
        `"auto"` is half precision where the hardware computes in it.
    random_state : int, RandomState or None, default=0
        The seed. None draws one, without touching numpy's global generator.
    memory_mb : float or None, default=None
        Memory for batches and cached contexts, half for each. None follows what the device has.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. `"auto"` shows one for long work on a terminal.""",
    "{class_weight}": """class_weight : dict, "balanced" or None, default=None
        Multiplies each class's probability by its weight. `"balanced"` weights a class by the
        inverse of its frequency, so that `predict` also finds rare classes.""",
    "{fitted attributes}": """backbone_ : BackboneFile
        The weights' `name`, `path` and `sha256`.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they had names that were all strings.""",
    "{localized parameters}": """n_neighbors : int or "auto", default=1024
        Rows in a context. `"auto"` picks 64 to 1,024 from held-out training rows. A training
        set that is no larger is one context for all queries.
    contexts : {"per_query", "shared", "remote"} or ContextSelector, default="per_query"
        `"per_query"` is the paper's method, and `"remote"` its control: the farthest rows.
        `"shared"` is our faster variant: it fixes overlapping neighbourhoods in `fit`, on the
        columns that matter, and averages a query's nearest four.
    readout_layer : int, "last" or "auto", default="auto"
        Where rows are embedded: -1 is the standardised features, 0 the input embedding, and
        1 to 12 a layer's output. `"auto"` is the last layer, as in the paper, or the middle one
        for shared contexts.""",
    "{localized attributes}": """context_rows_ : int
        The rows in a context.
    localized_ : bool
        False if the whole training set is the only context.
    selector_ : ContextSelector
        The fitted selector.""",
    "{forest parameters}": """n_trees : int or "auto", default="auto"
        Trees in whose leaves TabPFN runs; 0 leaves the base models alone. `"auto"` takes up to 8,
        as many as their cost allows and as held-out rows show to pay.
    context_rows : int or "auto", default="auto"
        The typical length of a leaf. `"auto"` follows from the backbone and the cost.
    boosting : bool, default=True
        Whether the base models include boosted trees, or are the kernel ridge alone.
    time_limit : float or None, default=None
        Seconds for `fit`. A tight limit gives fewer rounds, trees and leaves, and at last a
        sample of the rows. Once it binds, the model depends on the machine's speed.""",
    "{forest attributes}": """n_trees_, context_rows_, context_columns_, depth_ : int
        The trees, the typical length of their leaves, the table's columns that each one shows,
        and the layers that TabPFN runs.
    boosted_share_ : float or None
        The base models' share in an answer that TabPFN refines. None without `boosting`.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of what small random trees explain on rows that they did not see.
    localized_ : bool
        False if the whole training set is the only context.""",
    "{fit}": """Fit the estimator, forgetting any earlier table. Copies of a row change nothing.

        Parameters
        ----------
        X : DataFrame, array or list of shape (n_samples, n_features)
            Numbers, categories, dates or text, with or without missing values.
        y : array-like of shape (n_samples,)
            The class labels, or a regressor's targets.
        groups : array-like of shape (n_samples,), default=None
            Each row's entity, such as its patient. Give it if the queries will be new entities.

        Returns
        -------
        self : object
            The fitted estimator.""",
    "{context_weights}": """Return which training rows each query's contexts hold.

        Parameters
        ----------
        X : DataFrame, array or list of shape (n_queries, n_features)
            The rows whose contexts are wanted.

        Returns
        -------
        weights : sparse array of shape (n_queries, n_samples)
            Each context's weight, spread evenly over its rows, by their position in the
            training table. A query's weights sum to 1, if it has any context.""",
    "{prepared_features}": "Return the prepared columns of `X`, or of the training table.",
}


def with_shared_docs(documented: Documented) -> Documented:
    for marker, text in _SHARED.items():
        documented.__doc__ = documented.__doc__ and documented.__doc__.replace(marker, text)
    return documented
