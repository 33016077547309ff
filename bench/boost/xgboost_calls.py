"""Seeded random calls of `train`, `cv` and the estimators, and all that a script sees of them.

A call is made anew from its seed for each use, since training changes callbacks and models."""

import inspect
import json
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xgboost
from sklearn.base import clone
from sklearn.model_selection import KFold

from bench.boost import xgboost_inputs as inputs
from bench.boost.xgboost_inputs import COLUMNS, KINDS, ROWS, Draw, Options, Table

ESTIMATORS = {
    "XGBRegressor": ["quantities", "counts", "several quantities"],
    "XGBClassifier": ["two classes", "classes", "several labels"],
    "XGBRanker": ["ranks"],
    "XGBRFRegressor": ["quantities"],
    "XGBRFClassifier": ["two classes", "classes"],
}


class Call(NamedTuple):
    """`run` takes the package and more options, and returns what the script sees."""

    name: str
    options: Options
    is_sampled: bool
    run: Callable[[Any, Options], Options]


def _configuration(booster: Any) -> Any:
    """Without what the manual lists: the generator's state, and how the base score was found."""
    learner = json.loads(booster.save_config())["learner"]
    learner["generic_param"].pop("rng_state", None)
    sizes = learner["learner_model_param"]
    sizes["base_score"] = json.loads(sizes["base_score"])
    if booster.num_boosted_rounds():
        del sizes["boost_from_average"]
        # XGBoost 3.5 also keeps what was asked for, which a loaded model replaces with its own.
        for name in ["base_score", "boost_from_average", "num_target"]:
            learner["learner_train_param"].pop(name, None)
    return learner


def _seen_of(booster: Any, matrix: Any) -> Options:
    attributes = booster.attributes()
    return {
        "type": type(booster).__name__,
        "features": [booster.num_features(), booster.feature_names, booster.feature_types],
        "configuration": _configuration(booster),
        "rounds": booster.num_boosted_rounds(),
        "best score": float(attributes.pop("best_score", "nan")),
        "attributes": attributes,
        "margins": booster.predict(matrix, output_margin=True),
        "metrics": [part.split(":")[0] for part in booster.eval(matrix).split()],
    }


def _shared_options(draw: Draw, table: Table, can_stop_early: bool, can_cut: bool) -> Options:
    options = draw.some(0.3, obj=[inputs.objective], custom_metric=[inputs.metric])
    options |= draw.some(0.9, num_boost_round=[0, 1, 4, 6, 8])
    options |= draw.some(0.7, verbose_eval=[False, True, 3, None])
    if can_stop_early:
        options |= draw.some(0.3, early_stopping_rounds=[1, 2], maximize=[True, False])
    if draw.random() < 0.5:
        options["callbacks"] = inputs.callbacks(draw, can_stop_early, can_cut)
        options["num_boost_round"] = options.get("num_boost_round", 9)
    if table.kind in ("ranks", "intervals", "counts"):
        options.pop("obj", None)
    return options


def train_call(draw: Draw) -> Call:
    table = Table(draw, list(KINDS))
    params, fields = table.params(), table.fields()
    fields |= draw.some(0.15, feature_weights=[np.arange(1.0, 1 + COLUMNS)])
    is_plain = not {"tree_method", "max_bin", "updater", "booster"} & params.keys()
    is_binned = is_plain and table.form != "categories" and draw.random() < 0.2
    matrix = (xgboost.QuantileDMatrix if is_binned else xgboost.DMatrix)(**fields)
    valid = xgboost.DMatrix(**table.fields())
    evals = draw.sample([(matrix, "train"), (valid, "valid")], draw.randrange(3))
    options = _shared_options(draw, table, bool(evals), params.get("booster") != "gblinear")
    options |= {"params": params, "dtrain": matrix, "evals": evals, "evals_result": {}}
    earlier = draw.choice([0, 2, 2]) if draw.random() < 0.4 else None
    as_bytes, repeats_params = draw.random() < 0.3, draw.random() < 0.5
    if earlier is not None:
        options["xgb_model"] = None
        if not repeats_params:
            options["params"] = {"n_jobs": 1} | draw.some(0.5, eta=[0.2], max_depth=[2])
    if draw.random() < 0.2 and not isinstance(options["params"].get("eval_metric"), list):
        options["params"] = list(options["params"].items())

    def run(package: Any, more: Options) -> Options:
        if earlier is not None:
            model = package.train(params, matrix, earlier)
            more = more | {"xgb_model": model.save_raw() if as_bytes else model}
        booster = package.train(**options | more)
        return _seen_of(booster, valid) | {"history": options["evals_result"]}

    return Call("train", options, inputs.is_sampled(params), run)


def _prepare(train: Any, test: Any, params: Options) -> tuple[Any, Any, Options]:
    return train, test, params | {"reg_lambda": np.random.randint(1, 9)}


def cv_call(draw: Draw) -> Call:
    table = Table(draw, list(KINDS))
    table.has_weights &= table.kind != "ranks"
    params = table.params()
    options = _shared_options(draw, table, can_stop_early=True, can_cut=False)
    options |= {"params": params, "dtrain": xgboost.DMatrix(**table.fields())}
    metrics = KINDS[table.kind][1]
    options |= draw.some(
        0.4,
        nfold=[2, 4],
        metrics=[metrics[-1], metrics, {metrics[0]}],
        fpreproc=[_prepare],
        as_pandas=[True, False],
        show_stdv=[True, False],
        seed=[1, 2],
        shuffle=[True, False],
    )
    if table.kind in ("two classes", "classes"):
        options |= draw.some(0.5, stratified=[True])
    if table.outputs == 1 and table.kind not in ("ranks", "intervals"):
        listed = [(np.arange(part, ROWS, 2), list(range(1 - part, 99, 2))) for part in (0, 1)]
        options |= draw.some(0.3, folds=[KFold(2, shuffle=True), listed])

    def run(package: Any, more: Options) -> Options:
        results = package.cv(**options | more)
        history = {name: list(results[name]) for name in results}
        return {"type": type(results).__name__, "history": history, "next draw": np.random.random()}

    return Call("cv", options, inputs.is_sampled(params), run)


def _fit_options(draw: Draw, table: Table) -> Options:
    names = {"data": "X", "label": "y", "weight": "sample_weight"}
    fields = table.fields()
    options = {names.get(name, name): value for name, value in fields.items()}
    evaluations = draw.sample([fields, table.fields()], draw.randrange(3))
    if evaluations:
        options["eval_set"] = [(one["data"], one["label"]) for one in evaluations]
    lists = {"weight": "sample_weight_eval_set", "base_margin": "base_margin_eval_set"}
    for field, name in (lists | {"group": "eval_group", "qid": "eval_qid"}).items():
        if any(field in one for one in evaluations):
            options[name] = [one.get(field) for one in evaluations]
    return options | draw.some(0.7, verbose=[False, True, 2])


def _estimator_params(draw: Draw, table: Table, name: str, can_stop_early: bool) -> Options:
    params = table.params() | {"n_estimators": draw.choice([1, 4, 7])}
    params.pop("num_class", None)
    params |= draw.some(0.2, importance_type=["weight"], missing=[1.0], enable_categorical=[True])
    params |= draw.some(0.1, feature_weights=[np.arange(1.0, 1 + COLUMNS)])
    if table.form == "array":
        params |= draw.some(0.2, feature_types=[["q"] * COLUMNS])
    if table.kind not in ("ranks", "counts") and draw.random() < 0.2:
        params["objective"] = inputs.pull
        params.pop("quantile_alpha", None)
    params |= draw.some(0.2, eval_metric=[inputs.spread, [KINDS[table.kind][1][0], inputs.spread]])
    if "RF" in name:
        return {"subsample": 1, "colsample_bynode": 1} | params
    if draw.random() < 0.4:
        params["callbacks"] = inputs.callbacks(draw, can_stop_early, can_cut=False)
    return params | (draw.some(0.3, early_stopping_rounds=[1, 2]) if can_stop_early else {})


def _seen_of_estimator(model: Any, rows: Any) -> Options:
    seen = {
        "margins": model.predict(rows, output_margin=True),
        "predictions": model.predict(rows),
        "importances": model.feature_importances_,
        "history": getattr(model, "evals_result_", None),
        "configuration": _configuration(model.get_booster()),
        "params": sorted(name for name in model.get_params() if "checkpoint" not in name),
        "objective": model.objective,
    }
    names = ["best_iteration", "best_score", "classes_", "feature_names_in_", "intercept_"]
    seen |= {name: getattr(model, name, None) for name in names}
    return seen | ({"chances": model.predict_proba(rows)} if hasattr(model, "classes_") else {})


def estimator_call(draw: Draw) -> Call:
    name = draw.choice(list(ESTIMATORS))
    table = Table(draw, ESTIMATORS[name])
    fit = _fit_options(draw, table)
    params = _estimator_params(draw, table, name, "eval_set" in fit)
    is_sampled = any(params.get(one, 1) != 1 for one in [*inputs.SAMPLING, "rate_drop"])
    takes_weights = "feature_weights" in inspect.signature(xgboost.XGBModel.fit).parameters
    if takes_weights and "feature_weights" not in params:
        fit |= draw.some(0.1, feature_weights=[np.arange(1.0, 1 + COLUMNS)])
    earlier = draw.choice(["estimator", "booster"]) if draw.random() < 0.25 else None
    rows = table.fields()["data"]

    def run(package: Any, more: Options) -> Options:
        kind, start = getattr(package, name), {}
        if earlier:
            first = kind(**params | {"callbacks": None}).fit(**fit)
            start["xgb_model"] = first if earlier == "estimator" else first.get_booster()
        model = clone(kind(**params | more)).fit(**fit | start)
        model.callbacks = None  # a scheduler cannot be pickled
        return _seen_of_estimator(pickle.loads(pickle.dumps(model)), rows)

    return Call(name, params | fit | ({"xgb_model": None} if earlier else {}), is_sampled, run)


MAKERS = {"train": train_call, "cv": cv_call, "estimators": estimator_call}
