"""Compares covey.spark with xgboost.spark on seeded random calls. Usage: compare_spark.py [CALLS]

It fails on any difference that docs/reference/spark.md does not list. The rows have few distinct
values, so that both sides have the same cuts, and the ranker gets its order from `order_col`. Where
samples are drawn or weights shape the cuts, only the quality of the two models is compared.
"""

import importlib
import json
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Any

import numpy as np
from pyspark.ml import Pipeline
from pyspark.ml.feature import VectorAssembler

from bench.python.spark_calls import KINDS, REFUSED, Call, draw_calls, make_frame
from bench.python.spark_session import PATHS, start_spark

sys.path[:0] = PATHS
THEIRS, OURS = map(importlib.import_module, ["xgboost.spark", "covey.spark"])
OWN_PARAMS = {"checkpoint_interval", "checkpoint_path", "order_col"}


def is_close(theirs: Any, ours: Any) -> bool:
    if isinstance(theirs, dict):
        return list(theirs) == list(ours) and all(is_close(theirs[k], ours[k]) for k in theirs)
    return np.shape(theirs) == np.shape(ours) and np.allclose(theirs, ours, 2e-4, 2e-5)


def params_of(stage: Any) -> dict[str, str]:
    """Whether each is set, and its value."""
    values = {param.name: value for param, value in stage.extractParamMap().items()}
    shown: dict[str, Any] = {"callbacks": len, "xgb_model": lambda one: one.num_boosted_rounds()}
    found = {}
    for name in {param.name for param in stage.params} - OWN_PARAMS:
        value = values.get(name, "undefined")
        value = shown[name](value) if name in shown and value is not None else value
        found[name] = json.dumps([stage.isSet(name), value], default=lambda _: "an object")
    return found


def compare_params(what: str, theirs: Any, ours: Any) -> Iterator[str]:
    for name, value in set(params_of(theirs).items()) ^ set(params_of(ours).items()):
        yield f"{what}: only one side has {name} as {value}"


def compare_outputs(what: str, theirs: Any, ours: Any, frame: Any, exactly: bool) -> Iterator[str]:
    frames = [model.transform(frame) for model in (theirs, ours)]
    if frames[0].dtypes != frames[1].dtypes:
        yield f"{what}: the columns are {frames[1].dtypes}, and not {frames[0].dtypes}"
        return
    if not exactly:
        return
    tables = [sorted(one.collect(), key=lambda row: row.row) for one in frames]
    for name in frames[0].columns:
        columns = [np.array([np.array(row[name]) for row in table], float) for table in tables]
        if not is_close(*np.nan_to_num(columns)):
            yield f"{what}: {name} differs by up to {np.abs(columns[0] - columns[1]).max():g}"


def compare_models(theirs: Any, ours: Any, exactly: bool) -> Iterator[str]:
    boosters = [model.get_booster() for model in (theirs, ours)]
    for name in ["feature_names", "feature_types"]:
        if len({str(getattr(booster, name)) for booster in boosters}) > 1:
            yield f"{name} is {getattr(boosters[1], name)}, and not {getattr(boosters[0], name)}"
    histories = [vars(model.training_summary) for model in (theirs, ours)]
    if not exactly:
        for metric, values in histories[0]["train_objective_history"].items():
            last = histories[1]["train_objective_history"][metric][-1]
            if abs(last - values[-1]) > 0.1 + 0.25 * abs(values[-1]):
                yield f"the last {metric} is {last}, and not near {values[-1]}"
        return
    if not is_close(*histories):
        yield f"the summary is {histories[1]}, and not {histories[0]}"
    facts = [
        {"rounds": one.num_boosted_rounds()} | {k: float(v) for k, v in one.attributes().items()}
        for one in boosters
    ]
    if not is_close(*facts):
        yield f"the booster has {facts[1]}, and not {facts[0]}"
    for kind in ["weight", "total_gain", "cover"]:
        if not is_close(*(model.get_feature_importances(kind) for model in (theirs, ours))):
            yield f"the importances by {kind} differ"


def compare_stored(estimator: Any, model: Any, frame: Any) -> Iterator[str]:
    """What xgboost.spark has saved, as each side loads it."""
    with tempfile.TemporaryDirectory() as folder:
        loaded = []
        for stage in (estimator, model):
            stage.save(path := os.path.join(folder, type(stage).__name__))
            loaded = [getattr(side, type(stage).__name__).load(path) for side in (THEIRS, OURS)]
            yield from compare_params(f"a loaded {type(stage).__name__}", *loaded)
        yield from compare_outputs("a loaded model", loaded[0], loaded[1], frame, exactly=True)


def compare_call(spark: Any, call: Call, stores: bool) -> Iterator[str]:
    frame = make_frame(spark, call)
    own = {"order_col": "row", "checkpoint_interval": call.interval}
    estimators = [getattr(THEIRS, call.kind)(**call.keywords)]
    estimators.append(getattr(OURS, call.kind)(**call.keywords, **own))
    yield from compare_params("the estimator", *estimators)
    with redirect_stdout(None):
        theirs, ours = (estimator.fit(frame) for estimator in estimators)
    yield from compare_params("the model", theirs, ours)
    yield from compare_models(theirs, ours, call.is_exact)
    yield from compare_outputs("transform", theirs, ours, frame, call.is_exact)
    if stores and not any(map(callable, call.keywords.values())):
        yield from compare_stored(estimators[0], theirs, frame)


def compare_refusals(spark: Any) -> Iterator[str]:
    """Covey's error must be of XGBoost's class."""
    for kind in KINDS:
        frame = make_frame(spark, Call(kind, {}, seed=0))
        for keywords in REFUSED:
            needed = {"qid_col": "query"} if kind == "SparkXGBRanker" else {}
            errors: list[Exception | None] = []
            for side in (THEIRS, OURS):
                try:
                    getattr(side, kind)(**needed | keywords).fit(frame)
                    errors.append(None)
                except Exception as error:
                    errors.append(error)
            if errors[0] is None or not isinstance(errors[1], type(errors[0])):
                yield f"{kind}({keywords}) gives {errors[1]!r:.200}, and not {errors[0]!r:.200}"


def compare_pipelines(spark: Any) -> Iterator[str]:
    frame = make_frame(spark, Call(KINDS[0], {}, seed=0))
    trees = THEIRS.SparkXGBClassifier(features_col="both", n_estimators=3)
    inner = Pipeline(stages=[trees])
    plan = Pipeline(stages=[VectorAssembler(inputCols=["x0", "x1"], outputCol="both"), inner])
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):
        plan.save(f"{folder}/plan")
        (theirs := plan.fit(frame)).save(f"{folder}/model")
        fitted = OURS.Pipeline.load(f"{folder}/plan").fit(frame)
        for what, ours in [
            ("fitted", fitted),
            ("loaded", OURS.PipelineModel.load(f"{folder}/model")),
        ]:
            if type(ours.stages[1].stages[0]) is not OURS.SparkXGBClassifierModel:
                yield f"a {what} pipeline has a stage that is not Covey's"
            yield from compare_outputs(f"a {what} pipeline", theirs, ours, frame, exactly=True)


def main(count: int) -> int:
    warnings.simplefilter("ignore")
    logging.getLogger("XGBoost-PySpark").setLevel(logging.ERROR)
    calls, differences = draw_calls(count), 0
    unused = {param.name for kind in KINDS for param in getattr(THEIRS, kind)().params}
    unused -= {name for call in calls for name in params_set_by(call)}
    with start_spark("local[2]", **{"spark.sql.shuffle.partitions": 2}) as spark:
        checks = {
            f"call {call.seed}: {call.kind}({call.keywords})": compare_call(
                spark, call, stores=call.seed % 4 == 0
            )
            for call in calls
        }
        checks |= {"refusals": compare_refusals(spark), "pipelines": compare_pipelines(spark)}
        for name, check in checks.items():
            try:
                found = list(check)
            except Exception as error:
                found = [f"{error!r:.300} {error!s:.1500}"]
            differences += len(found)
            if found:
                print(name, *found, sep="\n  ", flush=True)
    exact = sum(call.is_exact for call in calls)
    print(f"{count} calls, {exact} compared value by value: {differences} differences")
    if unused:
        print(f"No call had {', '.join(sorted(unused))}; ask for more")
    return int(bool(differences or unused))


def params_set_by(call: Call) -> set[str]:
    estimator = getattr(THEIRS, call.kind)(**call.keywords)
    return {param.name for param in estimator.params if estimator.isSet(param)}


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 36))
