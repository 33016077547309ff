"""`xgb_model`, and models without rounds."""

import json
import re

import numpy as np
import pytest
import xgboost
from boosting import (
    DART,
    PARAMS,
    arrays,
    failing_at,
    frames,
    needs_same_stock,
    sample,
    train,
    trees,
)
from xgboost.callback import EarlyStopping

import covey


def base_score(booster):
    learner = json.loads(booster.save_config())["learner"]
    return json.loads(learner["learner_model_param"]["base_score"])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", [PARAMS, pytest.param(DART, marks=needs_same_stock)])
def test_calls_in_a_chain_give_the_trees_of_one_call(kind, seed):
    draw, (rows, _) = np.random.default_rng(seed), sample()
    params = kind | {"seed": seed, "colsample_bynode": 0.6, "eta": 0.2}
    model = train(params, rows, 0)
    for rounds in draw.multinomial(8, [0.25] * 4):
        # A booster has its parameters with it, and a saved model has not.
        ways = [(params, model), ({}, model), (params, model.save_raw())]
        given, earlier = ways[draw.integers(3)]
        model = train(given, rows, int(rounds), xgb_model=earlier)
    assert trees(model) == trees(train(params, rows, 8))


@pytest.mark.parametrize("is_file", [False, True])
@pytest.mark.parametrize(
    "params", [{}, {"eta": 0.6, "eval_metric": "mae"}, {"base_score": 0.2, "num_parallel_tree": 1}]
)
def test_it_takes_from_a_model_what_stock_xgboost_does(tmp_path, is_file, params):
    (rows, valid), ours, theirs = frames(), {}, {}
    own = {"objective": "binary:logistic", "max_depth": 2, "learning_rate": 0.1}
    first = xgboost.train(own | {"num_parallel_tree": 3, "eval_metric": "auc"}, rows, 3)
    first.set_attr(note="kept")
    first.save_model(tmp_path / "first.ubj")
    before = first.save_config()
    options = {"evals": [(valid, "v")], "xgb_model": tmp_path / "first.ubj" if is_file else first}
    stock = xgboost.train(params, rows, 4, evals_result=theirs, verbose_eval=False, **options)
    for rounds in [2, 4]:
        model = train(params, rows, rounds, evals_result=ours, checkpoint_dir=tmp_path, **options)
    assert [tree["id"] for tree in trees(model)[0]] == [tree["id"] for tree in trees(stock)[0]]
    np.testing.assert_allclose(model.predict(valid), stock.predict(valid), atol=1e-5)
    assert list(ours["v"]) == list(theirs["v"]) and model.attributes() == {"note": "kept"}
    assert first.save_config() == before


@pytest.mark.parametrize("params", [{}, {"base_score": 7}])
def test_a_model_without_rounds_leaves_the_base_score_open(params):
    x, y = arrays()
    rows, found = xgboost.DMatrix(x, np.c_[y, 100 + y], feature_names=[*"abcdef"]), []
    for function in [train, xgboost.train]:
        first = function(params, rows, 0)
        assert first.feature_names == [*"abcdef"] and first.predict(rows).shape == (800, 2)
        found.append([base_score(first), base_score(function({}, rows, 2, xgb_model=first))])
    np.testing.assert_allclose(*found, rtol=1e-6)


def test_a_model_without_rounds_learns_the_categories_names_later():
    rows, valid = frames()
    model = train({}, rows, 3, xgb_model=train({}, rows, 0))
    np.testing.assert_array_equal(model.predict(valid), train({}, rows, 3).predict(valid))


@needs_same_stock
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore:.*resumes by reloading")
@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"num_parallel_tree": 2}, {"rate_drop": 1, "num_parallel_tree": 1}),
        ({"rate_drop": 0.5}, {"rate_drop": 0}),
        ({}, {"process_type": "update", "updater": "refresh", "eta": 0.5}),
    ],
)
def test_dart_and_updates_go_on_as_in_stock_xgboost(tmp_path, first, then):
    rows, valid = frames()
    earlier = xgboost.train(first | {"max_depth": 2}, rows, 5)
    arguments, options = (then, rows, 5), {"xgb_model": earlier}
    stock = xgboost.train(*arguments, **options)
    options |= {"checkpoint_dir": tmp_path, "checkpoint_every": 1}
    with pytest.raises(ZeroDivisionError):
        train(*arguments, callbacks=[failing_at(3)], **options)
    model = train(*arguments, **options)
    assert model.num_boosted_rounds() == stock.num_boosted_rounds()
    np.testing.assert_allclose(model.predict(valid), stock.predict(valid), atol=1e-5)


def test_early_stopping_keeps_its_patience_from_call_to_call():
    rows, valid = sample()

    def lengths(function):
        stopper, model, found = EarlyStopping(rounds=4), None, []
        for _ in range(6):
            options = {"callbacks": [stopper], "xgb_model": model, "verbose_eval": False}
            model = function({"eta": 1}, rows, 3, evals=[(valid, "v")], **options)
            found.append((model.num_boosted_rounds(), model.best_iteration))
        return found

    assert lengths(train) == lengths(xgboost.train) and lengths(train)[-1][0] < 18


def test_a_run_knows_its_earlier_model_in_another_release_of_the_package(tmp_path, monkeypatch):
    rows, _ = frames()
    earlier, other = (xgboost.train({"max_depth": 2}, rows, count) for count in [2, 3])
    arguments = ({"rate_drop": 0.5}, rows, 2)
    first = train(*arguments, xgb_model=earlier, checkpoint_dir=tmp_path)
    save = xgboost.Booster.save_raw

    def later(*given, **options):
        return bytearray(re.sub(rb"\d+]}$", b"99]}", save(*given, **options)))

    with monkeypatch.context() as patch:
        patch.setattr(xgboost.Booster, "save_raw", later)
        assert earlier.save_raw("json").endswith(b",99]}")
        again = train(*arguments, xgb_model=earlier, checkpoint_dir=tmp_path)
    assert trees(again) == trees(first)
    with pytest.raises(covey.MismatchError, match="xgb_model's fingerprint"):
        train(*arguments, xgb_model=other, checkpoint_dir=tmp_path)


@pytest.mark.filterwarnings("ignore:.*booster=dart")
@pytest.mark.parametrize("booster", ["gbtree", "dart"])
def test_dart_predicts_what_it_has_reported(booster):
    (rows, _), history = sample(), {}
    params = {"booster": booster, "rate_drop": 0.5}
    model = train(params, rows, 6, evals=[(rows, "own")], evals_result=history)
    error = np.sqrt(np.mean((model.predict(rows) - rows.get_label()) ** 2))
    assert error == pytest.approx(history["own"]["rmse"][-1], rel=1e-5)
