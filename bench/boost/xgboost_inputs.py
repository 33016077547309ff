"""Seeded random rows, parameters, functions and callbacks for calls of XGBoost."""

import random
from typing import Any

import numpy as np
import pandas
import scipy.sparse
import xgboost
from xgboost.callback import EarlyStopping, LearningRateScheduler

Options = dict[str, Any]

ROWS, COLUMNS, GROUP = 240, 5, 12
NAMES = [f"column {number}" for number in range(COLUMNS)]
# For each kind of label: the objectives, and the metrics.
KINDS = {
    "quantities": (
        ["reg:squarederror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"],
        ["rmse", "mae", "mphe"],
    ),
    "counts": (["count:poisson", "reg:gamma", "reg:tweedie", "reg:squaredlogerror"], ["mape"]),
    "two classes": (
        ["binary:logistic", "reg:logistic", "binary:logitraw", "binary:hinge"],
        ["auc", "aucpr", "error", "error@0.7"],
    ),
    "classes": (["multi:softprob", "multi:softmax"], ["merror", "mlogloss"]),
    "several quantities": (["reg:squarederror"], ["rmse", "mae"]),
    "several labels": (["binary:logistic"], ["logloss", "error"]),
    "ranks": (["rank:ndcg", "rank:pairwise", "rank:map"], ["ndcg@4", "map@3-", "pre@2"]),
    "intervals": (["survival:aft"], ["aft-nloglik", "interval-regression-accuracy"]),
}
TREES: dict[str, list[Any]] = {
    "max_depth": [1, 3],
    "max_leaves": [3, 7],
    "max_bin": [32, 300],
    "grow_policy": ["depthwise", "lossguide"],
    "learning_rate": [0.1, 0.7],
    "tree_method": ["hist", "approx"],
    "gamma": [0.3],
    "min_child_weight": [0.5, 4],
    "max_delta_step": [0.4],
    "reg_alpha": [0.5],
    "reg_lambda": [0.1, 5],
    "num_parallel_tree": [2],
    "max_cat_to_onehot": [1, 9],
    "max_cat_threshold": [2],
    "sampling_method": ["uniform"],
    "booster": ["gbtree"],
    "device": ["cpu"],
    "validate_parameters": [True],
    "verbosity": [1],
    "random_state": [3, 4],
}
# With any of these the trees depend on random draws, which the manual says are not XGBoost's.
SAMPLING = dict.fromkeys(
    ["subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"], 0.8
)


class Draw(random.Random):
    def some(self, chance: float, **choices: list[Any]) -> Options:
        return {n: self.choice(values) for n, values in choices.items() if self.random() < chance}

    def numbers(self) -> np.random.Generator:
        return np.random.default_rng(self.getrandbits(32))


class Table:
    """Its columns have so few values that XGBoost's cuts are Covey's."""

    def __init__(self, draw: Draw, kinds: list[str]) -> None:
        self._draw, self.kind = draw, draw.choice(kinds)
        self.form = draw.choice(["array", "array", "sparse", "frame", "categories"])
        self.has_weights, self.has_margins = draw.random() < 0.3, draw.random() < 0.2
        self.outputs = {"classes": 3, "several quantities": 2, "several labels": 2}.get(
            self.kind, 1
        )

    def _labels(self, values: Any, numbers: np.random.Generator) -> Options:
        score = values[:, 0] - values[:, 1] * values[:, 2] / 4 + numbers.normal(size=ROWS)
        both = np.c_[score, values[:, 3] + numbers.normal(size=ROWS)]
        if self.kind == "intervals":
            lower = np.exp(score / 6)
            upper = np.where(numbers.random(ROWS) < 0.2, np.inf, 1.5 * lower)
            return {"label_lower_bound": lower, "label_upper_bound": upper}
        labels = {
            "quantities": score,
            "counts": np.exp(score / 6),
            "classes": np.digitize(score, [-2, 2]),
            "several quantities": both,
            "several labels": (both > 0).astype(int),
        }
        return {"label": labels.get(self.kind, (score > 0).astype(int))}

    def _data(self, values: Any, numbers: np.random.Generator) -> Any:
        if self.form == "sparse":
            return scipy.sparse.csr_matrix(values)
        gaps = np.where(numbers.random(values.shape) < 0.05, np.nan, values)
        if self.form == "array":
            return gaps
        frame = pandas.DataFrame(gaps, columns=NAMES)
        if self.form == "categories":
            order = numbers.permutation([f"kind {number}" for number in range(-5, 6)])
            frame[NAMES[0]] = pandas.Categorical([f"kind {v:.0f}" for v in values[:, 0]], order)
        return frame

    def fields(self) -> Options:
        """New rows, as the arguments of a DMatrix."""
        numbers = self._draw.numbers()
        values = numbers.integers(-5, 6, (ROWS, COLUMNS)).astype(float)
        fields = {"data": self._data(values, numbers)} | self._labels(values, numbers)
        groups = ROWS // GROUP
        if self.kind == "ranks":
            ways = {"group": [GROUP] * groups, "qid": np.arange(ROWS) // GROUP}
            fields |= dict([self._draw.choice(list(ways.items()))])
        if self.has_weights:
            fields["weight"] = numbers.uniform(0.5, 2, groups if self.kind == "ranks" else ROWS)
        if self.has_margins:
            fields["base_margin"] = numbers.normal(0, 0.3, (ROWS, self.outputs)).squeeze()
        return fields

    def params(self) -> Options:
        draw, (objectives, metrics) = self._draw, KINDS[self.kind]
        params = {"objective": draw.choice(objectives), "n_jobs": 1} | draw.some(0.2, **TREES)
        params |= draw.some(0.08, **{name: [value] for name, value in SAMPLING.items()})
        params |= draw.some(0.5, eval_metric=[metrics[0], metrics[::-1]])
        params |= draw.some(1 if self.kind == "ranks" else 0.15, base_score=[0.4])
        constraints: Options = {
            "monotone_constraints": [(0, -1, 0, 1, 0)],
            "interaction_constraints": ["[[0, 1], [2, 3, 4]]"],
        }
        if self.form in ("frame", "categories"):
            constraints = {
                "monotone_constraints": [{NAMES[3]: 1}],
                "interaction_constraints": [[NAMES[:2], NAMES[2:]]],
            }
        if self.outputs > 1 and params.get("tree_method") != "approx" and draw.random() < 0.3:
            params["multi_strategy"] = "multi_output_tree"
        elif self.form != "categories" and draw.random() < 0.15:
            others = [
                {"booster": "gblinear"},
                {"updater": "grow_colmaker,prune", "tree_method": "approx"},
            ]
            params |= draw.choice([*others, {"tree_method": "exact"}, {"rate_drop": 0.3}])
            params.pop("grow_policy", None)
            # With weights by query, XGBoost's gblinear gives NaN in some runs and not in others.
            if self.kind == "ranks" and self.has_weights:
                params.pop("booster", None)
        else:
            params |= draw.some(0.15, **constraints)
        if self.kind == "two classes":
            params |= draw.some(0.3, scale_pos_weight=[2])
        if params["objective"] == "reg:quantileerror":
            params["quantile_alpha"] = 0.3
        return params | ({"num_class": 3} if self.kind == "classes" else {})


def is_sampled(params: Options) -> bool:
    return "rate_drop" in params or any(name in params for name in SAMPLING)


def pull(labels: Any, margins: Any, sample_weight: Any = None) -> tuple[Any, Any]:
    """An objective as scikit-learn's estimators take it."""
    targets = labels.reshape(len(margins), -1) if labels.size else np.ones((len(margins), 1))
    gradients = margins.reshape(len(margins), -1) - targets * np.arange(1, 1 + margins[0].size)
    return gradients.reshape(margins.shape), np.ones_like(margins)


def spread(labels: Any, values: Any, sample_weight: Any = None) -> float:
    """A metric as scikit-learn's estimators take it."""
    return float(np.std(values) + labels.size + np.size(sample_weight))


def objective(margins: Any, matrix: Any) -> tuple[Any, Any]:
    return pull(matrix.get_label(), margins)


def metric(values: Any, matrix: Any) -> list[tuple[str, float]]:
    return [("rows", matrix.num_row()), ("spread", float(np.std(values)))]


class Witness(xgboost.callback.TrainingCallback):  # type: ignore[misc]
    """Writes what it is shown into the model's attributes, and may stop the training."""

    def __init__(self, last: int) -> None:
        self.last = last

    def before_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        lengths = [len(values) for own in evals_log.values() for values in own.values()]
        model.set_attr(**{f"before {epoch}": (model.num_boosted_rounds(), lengths)})
        return epoch == self.last


def callbacks(draw: Draw, can_stop_early: bool, can_cut: bool) -> list[Any]:
    rates = [draw.uniform(0.1, 0.9) for _ in range(9)]
    found = [Witness(draw.randrange(12)), LearningRateScheduler(rates)]
    if can_stop_early:
        options = draw.some(0.5, min_delta=[0.01], maximize=[True, False], save_best=[can_cut])
        found.append(EarlyStopping(rounds=2, **options))
    return [one for one in found if draw.random() < 0.5]
