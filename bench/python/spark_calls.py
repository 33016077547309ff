"""Random calls of xgboost.spark's estimators, and the rows for them."""

import dataclasses
import random
from typing import Any

import numpy as np
import xgboost
from pyspark.ml.linalg import Vectors
from xgboost.callback import EarlyStopping, LearningRateScheduler
from xgboost.collective import Config

KINDS = ["SparkXGBClassifier", "SparkXGBRegressor", "SparkXGBRanker"]
ROWS, COLUMNS = 360, ["x0", "x1", "x2", "x3"]
CHOICES: dict[str, list[Any]] = {
    "base_margin_col": ["margin"],
    "base_score": [0.3],
    "booster": ["gbtree"],
    "callbacks": [
        [LearningRateScheduler(lambda epoch: 0.5 / (epoch + 1))],
        [EarlyStopping(rounds=1, min_delta=0.02, save_best=True)],
    ],
    "coll_cfg": [Config(retry=2, timeout=60)],
    "device": ["cpu"],
    "early_stopping_rounds": [1, 2],
    "enable_sparse_data_optim": [True],
    "eta": [0.7],
    "feature_names": [["a", "b", "c", "d"]],
    "feature_types": [["c", "q", "q", "q"], ["int", "float", "i", "q"]],
    "features_col": ["lists", COLUMNS],
    "force_repartition": [True],
    "gamma": [0.2],
    "grow_policy": ["lossguide"],
    "importance_type": ["gain"],
    "interaction_constraints": ["[[0, 1], [2, 3]]"],
    "iteration_range": [(0, 1)],
    "label_col": ["same_label"],
    "launch_tracker_on_driver": [True],
    "learning_rate": [0.1, np.float32(0.9)],
    "max_bin": [32],
    "max_cat_threshold": [2],
    "max_cat_to_onehot": [1, 16],
    "max_delta_step": [0.4],
    "max_depth": [1, np.int64(2)],
    "max_leaves": [3],
    "min_child_weight": [12],
    "missing": [0.0, 2],
    "monotone_constraints": ["(0, 1, -1, 0)"],
    "multi_strategy": ["one_output_per_tree", "multi_output_tree"],
    "num_parallel_tree": [2],
    "num_workers": [2],
    "pred_contrib_col": ["shares"],
    "prediction_col": ["guess", "margin"],
    "random_state": [7],
    "reg_alpha": [0.5],
    "reg_lambda": [0.1, 8],
    "repartition_random_shuffle": [True],
    "sampling_method": ["uniform"],
    "tree_method": ["hist", "approx"],
    "validate_parameters": [False],
    "validation_indicator_col": ["held"],
    "verbose": [True, 3],
    "verbosity": [0],
    "weight_col": ["weight"],
    "xgb_model": [2],  # rounds
}
# Covey draws other samples.
SAMPLED: dict[str, list[Any]] = {
    "colsample_bylevel": [0.8],
    "colsample_bynode": [0.8],
    "colsample_bytree": [0.8],
    "feature_weights": [[1.0, 4.0, 3.0, 2.0]],
    "rate_drop": [0.2],
    "subsample": [0.8],
}
OF_KIND: dict[str, dict[str, list[Any]]] = {
    KINDS[0]: {
        "eval_metric": ["auc"],
        "probability_col": ["chances", ""],
        "raw_prediction_col": ["raw", ""],
        "scale_pos_weight": [2],
    },
    KINDS[1]: {
        "eval_metric": ["mae", ["mae", "rmse"]],
        "maximize": [True],
        "obj": [lambda margins, rows: (margins - rows.get_label(), np.full(len(margins), 2.0))],
        "custom_metric": [lambda found, rows: ("bias", abs((found - rows.get_label()).mean()))],
        "objective": ["count:poisson", "reg:tweedie", "reg:pseudohubererror"],
    },
    KINDS[2]: {"eval_metric": ["ndcg@3"], "objective": ["rank:pairwise"]},
}
REFUSED: list[dict[str, Any]] = [
    *({name: 1} for name in ["base_margin", "enable_categorical", "eval_set", "evals_result"]),
    *({name: 1} for name in ["n_jobs", "nthread", "output_margin", "qid", "sample_weight"]),
    *({name: "x"} for name in ["arbitrary_params_dict", "features_cols", "labelCol", "xgb_model"]),
    {"booster": "gblinear"},
    {"coll_cfg": Config(tracker_host_ip="127.0.0.1"), "launch_tracker_on_driver": False},
    {"device": 1},
    {"device": "cuda:0"},
    {"early_stopping_rounds": 1},
    {"enable_sparse_data_optim": True},
    {"enable_sparse_data_optim": True, "missing": 0, "features_col": COLUMNS},
    {"eval_metric": len},
    {"features_col": "weight"},
    {"num_workers": 0},
    {"num_workers": "two"},
    {"objective": len},
    {"tree_method": "exact"},
    {"validation_indicator_col": "query"},
]


@dataclasses.dataclass
class Call:
    kind: str
    keywords: dict[str, Any]
    seed: int
    classes: int = 2
    interval: int = -1

    @property
    def is_exact(self) -> bool:
        return not self.keywords.keys() & SAMPLED.keys()


def _table(call: Call) -> tuple[Any, Any]:
    draw = np.random.default_rng(call.seed)
    x = draw.integers(0, 6, (ROWS, len(COLUMNS))).astype(float)
    signal = np.sin(x[:, 0]) * 2 + x[:, 1] - x[:, 2] + draw.normal(0, 1.5, ROWS)
    x[draw.random(ROWS) < 0.1, 3] = np.nan
    if call.kind == KINDS[1]:
        return x, np.abs(signal) / 2
    levels = 4 if call.kind == KINDS[2] else call.classes
    return x, np.digitize(signal, np.quantile(signal, np.arange(1, levels) / levels))


def make_frame(spark: Any, call: Call) -> Any:
    """In one partition, whose order xgboost.spark keeps on one worker."""
    (x, y), draw = _table(call), np.random.default_rng(call.seed)
    rows = [
        {
            "features": Vectors.sparse(4, {i: v for i, v in enumerate(own) if v != 0})
            if row % 2
            else Vectors.dense(own),
            "lists": own,
            **dict(zip(COLUMNS, [int(own[0]), *own[1:]], strict=True)),
            **dict.fromkeys(["label", "same_label"], label),
            "weight": draw.uniform(0.5, 2),
            "margin": draw.normal(0, 0.3),
            "held": row % 12 >= 9,
            "query": row // 12,
            "row": row,
        }
        for row, (own, label) in enumerate(zip(x.tolist(), y.tolist(), strict=True))
    ]
    return spark.createDataFrame(spark.sparkContext.parallelize(rows, 1)).cache()


def _earlier_model(call: Call, rounds: int) -> Any:
    keywords = call.keywords
    objectives = dict(zip(KINDS, ["binary:logistic", "reg:squarederror", "rank:ndcg"], strict=True))
    params = {"objective": keywords.get("objective", objectives[call.kind]), "max_depth": 2}
    if call.classes > 2:
        params |= {"objective": "multi:softprob", "num_class": call.classes}
    names = keywords.get(
        "feature_names", COLUMNS if keywords.get("features_col") == COLUMNS else None
    )
    rows = xgboost.DMatrix(*_table(call), feature_names=names)
    return xgboost.train(params, rows, rounds)


def _reconcile(call: Call) -> None:
    """Leaves out what xgboost.spark cannot do, and what the manual says depends on the deal."""
    keywords = call.keywords

    def drop(*names: str) -> None:
        for name in names:
            keywords.pop(name, None)

    if call.kind == KINDS[2]:
        keywords["qid_col"] = "query"
        drop("weight_col", "num_workers", "force_repartition", "base_score")
    if call.classes > 2:
        drop("base_margin_col", "scale_pos_weight", "base_score")
    if "early_stopping_rounds" in keywords:
        keywords["validation_indicator_col"] = "held"
    if "enable_sparse_data_optim" in keywords:
        keywords["missing"] = 0.0
        drop("features_col")
    if "eta" in keywords:
        drop("learning_rate", "callbacks")
    if "num_workers" in keywords and keywords.get("eval_metric") == "auc":
        drop("eval_metric")
    if "num_workers" in keywords:
        drop("custom_metric")
    if "obj" in keywords:
        drop("objective")
    if keywords.get("multi_strategy") == "multi_output_tree":
        drop("monotone_constraints", "tree_method", "pred_contrib_col", "rate_drop", "xgb_model")
    if "xgb_model" in keywords:
        drop("feature_types", "num_parallel_tree", "rate_drop", "base_score")
        keywords["xgb_model"] = _earlier_model(call, keywords["xgb_model"])


def draw_calls(count: int) -> list[Call]:
    calls = []
    for seed in range(count):
        draw, kind = random.Random(seed), KINDS[seed % 3]
        offered = [(CHOICES, 0.22), (OF_KIND[kind], 0.35), (SAMPLED, 0.6 * (seed % 5 == 4))]
        keywords = {"n_estimators": draw.randint(2, 8), "max_depth": 3, "verbose": False} | {
            name: draw.choice(values)
            for choices, chance in offered
            for name, values in choices.items()
            if draw.random() < chance
        }
        classes = draw.choice([2, 2, 3]) if kind == KINDS[0] else 2
        calls.append(Call(kind, keywords, seed, classes, draw.choice([-1, 1, 3])))
        _reconcile(calls[-1])
    return calls
