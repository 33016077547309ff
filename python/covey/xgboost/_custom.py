"""A round with an objective or a metric written in Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost

from covey._arrays import Array
from covey._errors import ArgumentError, NumericError
from covey.xgboost._engine import MARGINS, TRAINING_MARGINS, VALUES, Engine

Objective = Callable[[Array, Any], tuple[Any, Any]]
Metric = Callable[[Array, Any], Any]


def is_stock_objective(objective: object) -> bool:
    """Whether it is an `xgboost.objective.Objective`. XGBoost 3.5 has no such module."""
    return hasattr(xgboost, "objective") and isinstance(objective, xgboost.objective.Objective)


def _predict(engine: Engine, number: int, matrix: Any, kind: int) -> Array:
    values, rows = engine.predict(number, kind), matrix.num_row()
    return values.reshape(rows, -1) if len(values) > rows else values


def _gradients(engine: Engine, objective: Objective, matrix: Any) -> Array:
    margins = _predict(engine, 0, matrix, TRAINING_MARGINS)
    pair = [np.asarray(part, np.float32) for part in objective(margins, matrix)]
    if [part.size for part in pair] != [margins.size] * 2:
        raise ArgumentError(
            f"obj returned the shapes {[list(part.shape) for part in pair]}, and must return a "
            f"gradient and a hessian of {list(margins.shape)}"
        )
    both = np.concatenate([part.reshape(-1) for part in pair])
    if not np.isfinite(both).all():
        raise NumericError(f"obj returned a value that is not finite in round {engine.rounds}")
    return both


def _scores(engine: Engine, metric: Metric, evals: list[tuple[Any, str]], kind: int) -> bytes:
    """As in XGBoost, a score has six decimals, and is the mean of the workers' own."""
    names, scores = [], []
    for number, (matrix, name) in enumerate(evals, 1):
        found = metric(_predict(engine, number, matrix, kind), matrix)
        for metric_name, score in found if isinstance(found, list) else [found]:
            names.append(f"{name}-{metric_name}".replace("\t", " "))
            scores.append(round(float(score), 6))
    means = np.array(scores)
    if engine.group.workers > 1:
        means = engine.group.allreduce(means) / engine.group.workers
    return "".join(
        f"\t{n}:{mean!r}" for n, mean in zip(names, means.tolist(), strict=True)
    ).encode()


def custom_round(
    engine: Engine,
    matrix: Any,
    evals: list[tuple[Any, str]],
    objective: Objective | None,
    metric: Metric | None,
) -> None:
    engine.prepare()
    line = engine.update(None if objective is None else _gradients(engine, objective, matrix))
    if metric is not None:
        line += _scores(engine, metric, evals, VALUES if objective is None else MARGINS)
    engine.end_round(line)
