"""`train` against stock XGBoost's, and against itself after a break."""

import copy
import json
import pickle

import numpy as np
import pandas
import pytest
import xgboost
from boosting import DART, PARAMS, arrays, sample
from driver import events
from launch import SCRIPTS, launch
from xgboost.callback import EarlyStopping, LearningRateScheduler, TrainingCheckPoint

import covey
import covey.xgboost

PLAIN = {"max_depth": 3, "base_score": 0.5}


def train(*arguments, **options):
    return covey.xgboost.train(*arguments, **{"verbose_eval": False} | options)


class At(xgboost.callback.TrainingCallback):
    def __init__(self, act):
        self.act = act

    def after_iteration(self, model, epoch, evals_log):
        return self.act(model, epoch, evals_log)


def failing_at(last):
    return At(lambda _, epoch, __: epoch == last and 1 / 0)


def logistic(margins, matrix):
    chance = 1 / (1 + np.exp(-margins))
    return chance - matrix.get_label(), chance * (1 - chance)


def softmax(margins, matrix):
    chances = np.exp(margins) / np.exp(margins).sum(1, keepdims=True)
    return chances - np.eye(3)[matrix.get_label().astype(int)], 2 * chances * (1 - chances)


def mean(values, matrix):
    return [("mean", values.mean()), ("top", values.max())]


def frames():
    x, y = arrays()
    kinds = np.array(["ant", "bee", "cow"])[(np.nan_to_num(x[:, 2]) // 6 + 2).astype(int) % 3]
    table = pandas.DataFrame({"a": x[:, 0], "b": x[:, 1], "kind": kinds})
    parts = [np.arange(600), 600 + np.flatnonzero(kinds[600:] != "ant")]
    typed = [table.iloc[part].astype({"kind": "category"}) for part in parts]
    return [
        xgboost.DMatrix(t, y[p], enable_categorical=True) for t, p in zip(typed, parts, strict=True)
    ]


def with_extras(classes=2, **extras):
    x, y = arrays()
    y = y + (x[:, 3] > 0) * (classes - 2)
    return [xgboost.DMatrix(x, y, **extras) for _ in range(2)]


def quantised():
    first = xgboost.QuantileDMatrix(*arrays())
    return first, xgboost.QuantileDMatrix(*arrays(), ref=first)


CASES = {
    "weights": ({}, lambda: with_extras(weight=np.arange(800) % 3), {}),
    "base margins": ({}, lambda: with_extras(base_margin=np.arange(800) % 3), {}),
    "classes": ({"objective": "multi:softprob", "num_class": 3}, lambda: with_extras(3), {}),
    "ranking": (
        {"objective": "rank:ndcg"},
        lambda: with_extras(group=[20] * 40, weight=np.arange(40) % 3 + 1),
        {},
    ),
    "categories": (
        {"monotone_constraints": {"b": 1}, "interaction_constraints": [["a", "b"], ["kind"]]},
        frames,
        {},
    ),
    "a narrower evaluation": (
        {},
        lambda: (sample()[0], xgboost.DMatrix(np.ones((9, 4)), np.ones(9))),
        {},
    ),
    "quantised": ({}, quantised, {}),
    "metrics": (
        {"objective": "binary:logistic", "eval_metric": ["auc", "error"]},
        sample,
        {"custom_metric": mean},
    ),
    "objective": ({"base_score": None}, sample, {"obj": logistic, "custom_metric": mean}),
    "objective of classes": (
        {"objective": "multi:softprob", "num_class": 3},
        lambda: with_extras(3),
        {"obj": softmax},
    ),
    "schedule": ({}, sample, {"callbacks": [LearningRateScheduler(lambda i: 0.9 / (i + 1))]}),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_gives_stock_xgboosts_model(tmp_path, case):
    params, make, options = CASES[case]
    (rows, valid), ours, theirs = make(), {}, {}
    options = options | {"evals": [(rows, "train"), (valid, "valid")], "verbose_eval": False}
    stock = xgboost.train(PLAIN | params, rows, 8, evals_result=theirs, **options)
    train(PLAIN | params, rows, 3, checkpoint_dir=tmp_path, **options)
    model = train(PLAIN | params, rows, 8, checkpoint_dir=tmp_path, evals_result=ours, **options)
    assert [event["step"] for event in events(tmp_path, "start")] == [0, 3]
    assert type(model) is xgboost.Booster and model.feature_names == stock.feature_names
    np.testing.assert_allclose(model.predict(valid), stock.predict(valid), atol=1e-5)
    assert {name: list(own) for name, own in ours.items()} == {
        name: list(own) for name, own in theirs.items()
    }
    for metric, values in theirs["valid"].items():
        np.testing.assert_allclose(ours["valid"][metric], values, atol=1e-5)


@pytest.mark.parametrize("objective", ["reg:squarederror", "binary:logistic"])
def test_it_goes_on_from_a_model(tmp_path, objective):
    rows, valid = frames()
    first = xgboost.train({"objective": objective, "max_depth": 3}, rows, 3)
    first.save_model(tmp_path / "first.ubj")
    stock = xgboost.train({}, rows, 4, xgb_model=first)
    for rounds in [2, 4]:
        model = train(
            {"max_depth": 3},
            rows,
            rounds,
            xgb_model=tmp_path / "first.ubj",
            checkpoint_dir=tmp_path,
        )
    assert model.num_boosted_rounds() == 7
    np.testing.assert_allclose(model.predict(valid), stock.predict(valid), atol=1e-5)


@pytest.mark.parametrize("earlier_rounds", [0, 2])
def test_an_earlier_model_may_have_more_trees_in_a_round(earlier_rounds):
    rows, valid = frames()
    first = xgboost.train({"max_depth": 2, "num_parallel_tree": 3}, rows, earlier_rounds)
    model = train({"max_depth": 2}, rows, 3, xgb_model=first)
    trees = json.loads(model.save_raw("json"))["learner"]["gradient_booster"]["model"]
    count = 3 * earlier_rounds
    assert trees["iteration_indptr"] == [*range(0, count, 3), *range(count, count + 4)]
    assert [tree["id"] for tree in trees["trees"]] == list(range(count + 3))
    if earlier_rounds:
        np.testing.assert_array_equal(model[:earlier_rounds].predict(valid), first.predict(valid))


def test_neither_an_earlier_model_nor_the_new_rounds_may_be_dart():
    rows, _ = frames()
    first = xgboost.train({"max_depth": 2}, rows, 2)
    with pytest.raises(covey.UnsupportedError, match="DART cannot start from xgb_model"):
        train({"rate_drop": 0.5}, rows, 2, xgb_model=first)
    with pytest.raises(covey.UnsupportedError, match="must have plain trees"):
        train({}, rows, 2, xgb_model=xgboost.train({"rate_drop": 0.5}, rows, 2))


@pytest.mark.filterwarnings("ignore:.*resumes by reloading")
@pytest.mark.parametrize("params", [PARAMS, DART])
def test_callbacks_see_the_whole_model_after_a_resume(tmp_path, params):
    rows, valid = sample()

    def run(folder, *lengths):
        seen = []

        def look(model, epoch, log):
            model.set_attr(count=int(model.attr("count") or 0) + 1)
            copies = [
                model,
                copy.copy(model),
                pickle.loads(pickle.dumps(model)),
                model[: epoch + 1],
            ]
            assert {one.num_boosted_rounds() for one in copies} == {epoch + 1}
            seen.append((epoch, model.predict(valid).tolist(), copies[2].attributes(), repr(log)))

        folder.mkdir()
        for rounds in lengths:
            callbacks = [At(look), TrainingCheckPoint(folder, interval=3)]
            train(params, rows, rounds, [(valid, "v")], callbacks=callbacks, checkpoint_dir=folder)
        return seen, sorted(path.name for path in folder.glob("*.ubj"))

    assert run(tmp_path / "broken", 2, 3, 5, 8) == run(tmp_path / "whole", 8)


@pytest.mark.filterwarnings("ignore:.*makes them anew")
@pytest.mark.parametrize("save_best", [False, True])
def test_early_stopping_is_an_unbroken_runs(tmp_path, save_best):
    rows, valid = sample()

    stopper = EarlyStopping(rounds=5, save_best=save_best)

    def run(*more, **options):
        callbacks = [stopper, *more]
        return train(
            PARAMS | {"eta": 0.9}, rows, 99, [(valid, "v")], callbacks=callbacks, **options
        )

    whole = run()
    assert whole.num_boosted_rounds() == whole.best_iteration + (1 if save_best else 6) < 99
    with pytest.raises(ZeroDivisionError):
        run(failing_at(whole.best_iteration + 3), checkpoint_dir=tmp_path)
    for _ in range(2):
        assert run(checkpoint_dir=tmp_path).save_raw() == whole.save_raw()
    starts = [event["step"] - whole.best_iteration for event in events(tmp_path, "start")]
    assert starts[1:] == [3, 6]


def test_another_runs_folder_is_refused(tmp_path):
    rows, valid = sample()
    train(PARAMS, rows, 3, checkpoint_dir=tmp_path)
    for text, arguments in [
        ("the data's fingerprint", (PARAMS, valid, 5)),
        ("max_depth=3", (PARAMS | {"max_depth": 4}, rows, 5)),
        ("evaluations", (PARAMS, rows, 5, [(valid, "v")])),
        ("not shortened", (PARAMS, rows, 2)),
    ]:
        with pytest.raises(covey.MismatchError, match=text):
            train(*arguments, checkpoint_dir=tmp_path)


@pytest.mark.parametrize(
    "pair",
    [
        ({"group": [20] * 40}, {"group": [40] * 20}),
        ({}, {"feature_types": [*"qqqqqc"], "enable_categorical": True}),
    ],
)
def test_groups_and_types_are_part_of_the_data(tmp_path, pair):
    x, y = arrays()
    first, second = (xgboost.DMatrix(abs(x), y, **extras) for extras in pair)
    train({}, first, 1, checkpoint_dir=tmp_path)
    with pytest.raises(covey.MismatchError, match="the data's fingerprint"):
        train({}, second, 1, checkpoint_dir=tmp_path)


def test_a_callbacks_stop_lasts_as_long_as_its_reason(tmp_path):
    def run(last):
        callbacks = [At(lambda _, epoch, __: epoch >= last)]
        return train({}, sample()[0], 9, callbacks=callbacks, checkpoint_dir=tmp_path)

    assert [run(last).num_boosted_rounds() for last in [2, 2, 4]] == [3, 3, 5]


def test_mistakes_are_named():
    rows, valid = frames()
    for kind, text, options in [
        (covey.ArgumentError, "obj returned the shapes", {"obj": lambda *_: ([1], [1])}),
        (covey.NumericError, "not finite", {"obj": lambda m, _: (m * np.nan, m)}),
        (covey.ArgumentError, "column kind has the category 'ant'", {"evals": [(rows, "v")]}),
        (covey.ArgumentError, "a name of its own", {"evals": [(valid, "v")] * 2}),
        (
            covey.UnsupportedError,
            "max_bin",
            {"callbacks": [At(lambda m, *_: m.set_param("max_bin", 9))]},
        ),
        (covey.ArgumentError, "takes a URI", {"checkpoint_dir": "hdfs:///run"}),
        (TypeError, "TrainingCallback", {"callbacks": [print]}),
    ]:
        with pytest.raises(kind, match=text):
            train({}, valid, 2, **options)
    with pytest.warns(RuntimeWarning, match="depht"):
        assert train({"depht": 3}, rows, 1).num_boosted_rounds() == 1
    assert train({}, rows, 0).num_boosted_rounds() == 0


def test_three_workers_lose_one_and_end_with_one_workers_trees(memory_path):
    for launcher, workers in [("alone", 1), ("covey", 3)]:
        launch(launcher, workers, memory_path, SCRIPTS / "boost_rounds.py", memory_path)
    assert 0 < events(memory_path / "run", "recover")[-1]["step"] < 150
    assert (memory_path / "3.json").read_text() == (memory_path / "1.json").read_text()
