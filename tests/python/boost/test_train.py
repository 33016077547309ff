"""`train` against stock XGBoost's, and against itself after a break."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import xgboost
from boosting import DART, PARAMS, At, arrays, failing_at, frames, needs_same_stock, sample, train
from driver import events
from launch import SCRIPTS, launch
from xgboost.callback import EarlyStopping, LearningRateScheduler, TrainingCheckPoint

import covey

PLAIN = {"max_depth": 3, "base_score": 0.5}


def logistic(margins, matrix):
    chance = 1 / (1 + np.exp(-margins))
    return chance - matrix.get_label(), chance * (1 - chance)


def softmax(margins, matrix):
    chances = np.exp(margins) / np.exp(margins).sum(1, keepdims=True)
    return chances - np.eye(3)[matrix.get_label().astype(int)], 2 * chances * (1 - chances)


def mean(values, matrix):
    return [("mean", values.mean()), ("top", values.max())]


def with_extras(classes=2, **extras):
    x, y = arrays()
    y = y + (x[:, 3] > 0) * (classes - 2)
    return [xgboost.DMatrix(x, y, **extras) for _ in range(2)]


def quantised():
    first = xgboost.QuantileDMatrix(*arrays())
    return first, xgboost.QuantileDMatrix(*arrays(), ref=first)


def several_labels():
    x, y = arrays()
    return [xgboost.DMatrix(x, np.c_[y, x[:, 3] > 0]) for _ in range(2)]


def categories_with_margins():
    matrices = frames()
    for matrix in matrices:
        matrix.set_base_margin(np.tile([0.3, 0, -0.2], (matrix.num_row(), 1)))
    return matrices


def intervals():
    x, y = arrays()
    bounds = {"label_lower_bound": 1 + y, "label_upper_bound": np.where(x[:, 3] > 4, np.inf, 3)}
    return [xgboost.DMatrix(x, **bounds) for _ in range(2)]


CASES = {
    "several labels": ({"objective": "binary:logistic", "base_score": None}, several_labels, {}),
    "vector leaves": ({"multi_strategy": "multi_output_tree"}, several_labels, {}),
    "categories and margins of classes": (
        {"objective": "multi:softprob", "num_class": 3},
        categories_with_margins,
        {},
    ),
    "intervals": ({"objective": "survival:aft"}, intervals, {}),
    "a schedule by another name": (
        {"learning_rate": 0.9},
        sample,
        {"callbacks": [At(lambda model, epoch, _: model.set_param("eta", 0.5 / (epoch + 1)))]},
    ),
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
        (xgboost.core.XGBoostError, "column kind has the category", {"evals": [(rows, "v")]}),
        (covey.ArgumentError, "without dashes", {"evals": [(valid, "a-b")]}),
        (covey.ArgumentError, "as its reference", {"evals": [(quantised()[1], "v")]}),
        (TypeError, "custom_metric must be a function", {"custom_metric": "rmse"}),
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


@pytest.mark.parametrize("params", [{}, {"eval_metric": "auc"}, {"disable_default_eval_metric": 1}])
@pytest.mark.parametrize("rounds", [0, 2])
def test_a_new_metric_joins_those_that_training_had(params, rounds):
    rows, _ = sample()

    def names(booster):
        booster.set_param("eval_metric", "mae")
        return [part.split(":")[0] for part in booster.eval(rows).split()]

    arguments = (PARAMS | params, rows, rounds)
    assert names(train(*arguments)) == names(xgboost.train(*arguments))


def test_feature_weights_steer_the_samples_of_columns():
    rows = xgboost.DMatrix(*arrays(), feature_weights=[0, 0, 1, 1, 0, 0])
    assert set(train({"colsample_bytree": 0.34}, rows, 9).get_score()) == {"f2", "f3"}


@needs_same_stock
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("params", "names"),
    [
        ({"booster": "gblinear", "nthread": 1}, ["v"]),
        (PARAMS | {"updater": "grow_colmaker,prune"}, ["v"]),
        (PARAMS, ["v", "v", ""]),
        (PARAMS, [f"v{number}" for number in range(16)]),
    ],
)
def test_what_the_engine_lacks_resumes_to_stock_xgboosts_bytes(tmp_path, params, names):
    (rows, valid), ours, theirs = sample(), {}, {}
    last = 5 if "updater" in params else 1  # XGBoost forgets that one at the first change
    schedule = At(lambda model, epoch, _: epoch == last and model.set_param("eta", 0.2))
    arguments = (params | {"eta": 0.9}, rows, 7)
    options = {"evals": [(valid, name) for name in names], "verbose_eval": False}
    stock = xgboost.train(*arguments, callbacks=[schedule], evals_result=theirs, **options)
    options |= {"checkpoint_dir": tmp_path, "checkpoint_every": 2}
    with pytest.raises(ZeroDivisionError):
        train(*arguments, callbacks=[schedule, failing_at(4)], **options)
    model = train(*arguments, callbacks=[schedule], evals_result=ours, **options)
    assert [event["step"] for event in events(tmp_path, "start")] == [0, 4]
    assert model.save_raw("json") == stock.save_raw("json") and ours == theirs
    with pytest.raises(covey.MismatchError, match="the parameters"):
        train(params | {"eta": 0.8}, rows, 7, **options)


@needs_same_stock
def test_a_binned_matrix_in_external_memory_resumes_to_stock_xgboosts_bytes(tmp_path):
    class Batches(xgboost.DataIter):
        def reset(self):
            self.left = list(zip(*(np.split(part, 2) for part in arrays()), strict=True))

        def next(self, input_data):
            if not self.left:
                return False
            input_data(**dict(zip(["data", "label"], self.left.pop(), strict=True)))
            return True

    batches = Batches(cache_prefix=str(tmp_path / "cache"))
    batches.reset()
    rows = xgboost.ExtMemQuantileDMatrix(batches)
    for rounds in [2, 4]:
        model = train(PARAMS, rows, rounds, checkpoint_dir=tmp_path)
    assert [event["step"] for event in events(tmp_path, "start")] == [0, 2]
    assert model.save_raw() == xgboost.train(PARAMS, rows, 4).save_raw()


def test_a_script_finds_what_it_found_in_xgboost():
    import covey.xgboost as xgb
    from covey.xgboost.callback import EarlyStopping as Imported
    from covey.xgboost.core import XGBoostError

    own = {name for name in xgboost.__all__ if getattr(xgb, name) is not getattr(xgboost, name)}
    assert own == {"train", "cv", *(name for name in xgboost.__all__ if name.startswith("XGB"))}
    assert Imported is xgb.callback.EarlyStopping is EarlyStopping
    assert xgb.training.train is xgb.train and xgb.sklearn.XGBRanker is xgb.XGBRanker
    assert xgb.__version__ == xgboost.__version__ and not hasattr(xgb, "trian")
    rows, _ = sample()
    with pytest.raises(XGBoostError, match="max_depth"):
        xgb.train({"max_depth": "x"}, rows)
    with pytest.warns(FutureWarning, match="obj by keyword"):
        assert xgb.train({}, rows, 2, [], logistic).num_boosted_rounds() == 2
    with pytest.warns(UserWarning, match="depht"):
        xgb.train({"depht": 3}, rows, 1)
    with warnings.catch_warnings(action="error"), xgb.config_context(verbosity=0):
        xgb.train({"depht": 3}, rows, 1)


def test_three_workers_lose_one_and_end_with_one_workers_trees(memory_path):
    for launcher, workers in [("alone", 1), ("covey", 3)]:
        launch(launcher, workers, memory_path, SCRIPTS / "boost_rounds.py", memory_path)
    fit, rounds, *_ = (event["step"] for event in events(memory_path / "run", "recover"))
    assert fit == 3 and 0 < rounds < 150
    for name in ["{}.json", "others-{}.json"]:
        alone, three = ((memory_path / name.format(n)).read_text() for n in [1, 3])
        assert alone == three
