"""Turns what an estimator's `fit` is given into what `train` takes."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xgboost.sklearn

from covey._arrays import Array
from covey._errors import ArgumentError, UnsupportedError
from covey._group import Group
from covey.xgboost._custom import Metric, Objective, is_stock_objective

Fields = dict[str, Any]  # arguments of a DMatrix
# The argument of `fit` that has a field for each evaluation.
_LISTS = {
    "weight": "sample_weight_eval_set",
    "base_margin": "base_margin_eval_set",
    "group": "eval_group",
    "qid": "eval_qid",
}


def evaluation_fields(eval_set: Sequence[Any] | None, **lists: Any) -> list[Fields]:
    pairs = [] if eval_set is None else list(eval_set)
    for field, values in lists.items():
        if values is not None and (eval_set is None or len(values) != len(pairs)):
            raise ArgumentError(
                f"{_LISTS[field]} has the length {len(values)}, and eval_set {len(pairs)}"
            )
    return [
        {"data": data, "label": label}
        | {field: None if values is None else values[i] for field, values in lists.items()}
        for i, (data, label) in enumerate(pairs)
    ]


def with_queries(fields: Fields) -> Fields:
    """A data frame may have them as its column `qid`."""
    if "qid" in getattr(fields["data"], "columns", ()) and hasattr(fields["data"], "qid"):
        if fields["qid"] is not None:
            raise ArgumentError("qid is both an argument and a column of the data; leave one out")
        return fields | {"data": fields["data"].drop("qid", axis=1), "qid": fields["data"].qid}
    if fields["qid"] is None and fields["group"] is None:
        raise ArgumentError("ranking needs group or qid, for the training rows and each evaluation")
    return fields


def count_classes(group: Group, y: Any) -> int:
    """Collective, since a worker's own rows may lack a class."""
    y = y.collect() if hasattr(y, "collect") else y
    if hasattr(y, "to_numpy"):
        y = y.to_numpy()
    found = np.unique(y.get() if hasattr(y, "__cuda_array_interface__") else np.asarray(y))
    if group.workers > 1 and found.dtype.kind in "biuf":
        found = np.unique(group.allgather(found.astype(np.float64)))
    if found.tolist() != list(range(len(found))):
        raise ArgumentError(
            f"Invalid classes: y has {found!s:.200}, and must number them from 0 without gaps; "
            "scikit-learn's LabelEncoder does that"
        )
    return len(found)


def _weights_of(matrix: Any) -> Fields:
    weights = matrix.get_weight()
    return {"sample_weight": weights} if weights.size else {}


def as_objective(function: Any) -> Objective:
    """scikit-learn's functions take the labels first, and the weights by name."""
    if is_stock_objective(function):
        itself: Objective = function
        return itself
    takes_weights = "sample_weight" in inspect.signature(function).parameters

    def objective(margins: Array, matrix: Any) -> Any:
        if (weights := _weights_of(matrix)) and not takes_weights:
            raise ArgumentError("the rows have weights, so the objective must take sample_weight")
        return function(matrix.get_label(), margins, **weights)

    return objective


def _as_metric(function: Callable[..., float]) -> Metric:
    def metric(values: Array, matrix: Any) -> tuple[str, float]:
        return function.__name__, function(matrix.get_label(), values, **_weights_of(matrix))

    return metric


def part_metrics(given: Any, ranks: bool) -> tuple[list[str], Metric | None]:
    """XGBoost's own among an estimator's `eval_metric`, and the one that is a function."""
    is_list = isinstance(given, Sequence) and not isinstance(given, str)
    listed = list(given) if is_list else [] if given is None else [given]
    names = [one for one in listed if isinstance(one, str)]
    functions = [one for one in listed if callable(one)]
    if len(names) + len(functions) < len(listed):
        raise TypeError(f"eval_metric takes names and a function, not {given!r:.60}")
    if len(functions) > 1:
        raise UnsupportedError("eval_metric takes several names, but only one function")
    if not functions:
        return names, None
    if ranks:
        return names, xgboost.sklearn.ltr_metric_decorator(functions[0], 1)
    return names, _as_metric(functions[0])
