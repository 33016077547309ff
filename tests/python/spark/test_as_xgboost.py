"""The classes with xgboost.spark's names, against stock XGBoost on the same rows."""

import json
import os
import pickle
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import xgboost
from boosting import arrays, trees
from cluster import frame_of
from pyspark.ml.feature import VectorAssembler
from xgboost.callback import LearningRateScheduler, TrainingCallback
from xgboost.collective import Config

import covey
import covey.xgboost
from covey.spark import (
    Pipeline,
    PipelineModel,
    SparkXGBClassifier,
    SparkXGBClassifierModel,
    SparkXGBRanker,
    SparkXGBRegressor,
)
from covey.spark._task import _pickled

X, Y = arrays(400)
HELD, WEIGHTS, MARGINS = np.arange(400) >= 300, 1.0 + np.arange(400) % 3, np.sin(np.arange(400))
NAMES = list("abcdef")
STUMP = xgboost.train({"max_depth": 1, "nthread": 1}, xgboost.DMatrix(X, Y), 1)


@pytest.fixture(scope="module")
def frame(spark):
    columns = {"held": HELD, "weight": WEIGHTS, "margin": MARGINS, "query": np.arange(400) // 20}
    columns |= dict(zip(NAMES, X.T, strict=True))
    return frame_of(spark, X, Y, **columns).coalesce(1).cache()


def columns_of(model, frame, *names):
    rows = sorted(model.transform(frame).select("row", *names).collect())
    return [np.array([row[name] for row in rows]) for name in names]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_a_classifier_is_stocks_with_weights_margins_and_early_stopping(frame, capsys):
    params = {"max_depth": 4, "learning_rate": 0.9, "eval_metric": ["error", "logloss"]}
    roles = {"weight_col": "weight", "base_margin_col": "margin", "pred_contrib_col": "shares"}
    roles |= {"features_col": NAMES, "validation_indicator_col": "held", "prediction_col": "label"}
    options = {"early_stopping_rounds": 2, "num_workers": 2, "checkpoint_interval": 3}
    model = SparkXGBClassifier(**params, **roles, **options).fit(frame)
    printed = capsys.readouterr().out

    def matrix(rows):
        given = {"weight": WEIGHTS[rows], "base_margin": MARGINS[rows], "feature_names": NAMES}
        return xgboost.DMatrix(X[rows], Y[rows], **given)

    evals, history = [(matrix(~HELD), "training"), (matrix(HELD), "validation")], {}
    params["objective"] = "binary:logistic"
    stock = xgboost.train(
        params, evals[0][0], 100, evals=evals, early_stopping_rounds=2, evals_result=history
    )
    assert printed == capsys.readouterr().out
    booster, summary = model.get_booster(), model.training_summary
    assert booster.num_boosted_rounds() == stock.best_iteration + 3 == booster.best_iteration + 3
    assert_close(summary.train_objective_history["logloss"], history["training"]["logloss"])
    assert_close(summary.validation_objective_history["error"], history["validation"]["error"])
    assert model.get_feature_importances() == stock.get_score()
    best = {"iteration_range": (0, stock.best_iteration + 1), "strict_shape": True}
    chances, guesses, shares = columns_of(model, frame, "probability", "label", "shares")
    assert_close(chances[:, 1:], stock.predict(matrix(slice(None)), **best))
    assert_close(shares, stock.predict(matrix(slice(None)), pred_contribs=True, **best))
    assert (guesses == chances.argmax(1)).all()


def test_an_earlier_model_goes_on_with_categories_weighted_features_and_an_objective(spark):
    def pull(margins, rows):
        return margins - rows.get_label(), np.full(len(margins), 2)

    x, params = X + 8, {"max_depth": 3, "colsample_bytree": 0.5}
    about = {"feature_types": ["c", *"qqqqq"], "feature_weights": [9, 5, 1, 1, 1, 1]}
    rows = xgboost.DMatrix(x, Y, enable_categorical=True, **about)
    earlier = covey.xgboost.train(params, rows, 2)
    keywords = params | about | {"xgb_model": earlier, "obj": pull, "iteration_range": (1, 4)}
    frame = frame_of(spark, x, Y)
    model = SparkXGBRegressor(n_estimators=3, verbose=False, num_workers=2, **keywords).fit(frame)
    expected = covey.xgboost.train(params, rows, 3, xgb_model=earlier, obj=pull)
    assert trees(model.get_booster()) == trees(expected)
    assert_close(
        *columns_of(model, frame, "prediction"), expected.predict(rows, iteration_range=(1, 4))
    )


def test_a_ranker_is_stocks_in_the_same_order(frame):
    model = SparkXGBRanker(qid_col="query", order_col="row", n_estimators=3, max_depth=3).fit(frame)
    rows = xgboost.DMatrix(X, Y, qid=np.arange(400) // 20)
    stock = xgboost.train({"objective": "rank:ndcg", "max_depth": 3}, rows, 3)
    assert_close(model.get_booster().predict(rows), stock.predict(rows))


class Halving(TrainingCallback):
    """Its rate depends on every call that it has had."""

    def __init__(self, see):
        self.rate, self.see = 1.0, see

    def before_iteration(self, model, epoch, evals_log):
        self.rate /= 2
        model.set_param("learning_rate", self.rate)

    def after_iteration(self, model, epoch, evals_log):
        self.see(epoch)
        return epoch == 6


def test_callbacks_see_each_round_once_although_a_task_is_killed(frame, tmp_path, caplog):
    def note_process(values, rows):
        (tmp_path / str(os.getpid())).touch()
        return "none", 0

    def see(epoch):
        seen.append(epoch)
        if epoch == 4:
            os.kill(int(next(tmp_path.iterdir()).name), signal.SIGKILL)

    seen, options = [], {"num_workers": 2, "checkpoint_interval": 6, "custom_metric": note_process}
    model = SparkXGBRegressor(callbacks=[callback := Halving(see)], **options).fit(frame)
    assert "rounds 1 to 6 lost a task, and are trained again" in caplog.messages
    assert seen == list(range(7)) and callback.rate == 1
    expected = covey.xgboost.train({}, xgboost.DMatrix(X, Y), 100, callbacks=[Halving(int)])
    assert trees(model.get_booster()) == trees(expected)


def test_a_fit_that_a_callback_ends_resumes_and_another_schedule_does_not(frame, tmp_path):
    class Failing(TrainingCallback):
        def before_training(self, model):
            self.is_new = model.num_boosted_rounds() == 0
            return model

        def after_iteration(self, model, epoch, evals_log):
            if epoch == 3 and self.is_new:
                raise FileNotFoundError("barrier")

    def fit(rates):
        callbacks = [LearningRateScheduler(rates), Failing()]
        options = {"checkpoint_path": str(tmp_path), "checkpoint_interval": 2}
        return SparkXGBRegressor(n_estimators=len(rates), callbacks=callbacks, **options).fit(frame)

    rates = [0.9, 0.1, 0.5, 0.2, 0.7]
    with pytest.raises(FileNotFoundError, match="barrier"):
        fit(rates)
    model = fit(rates)
    callbacks = [LearningRateScheduler(rates)]
    expected = covey.xgboost.train({}, xgboost.DMatrix(X, Y), 5, callbacks=callbacks)
    assert trees(model.get_booster()) == trees(expected)
    assert len(model.training_summary.train_objective_history["rmse"]) == 5
    with pytest.raises(FileNotFoundError):
        fit(rates[::-1])


def as_xgboost_saves(folder):
    """Gives a saved folder the class names, an older parameter and the lines of xgboost.spark."""
    for path in list(Path(folder).rglob("*")):
        if path.suffix == ".crc":
            path.unlink()
        elif (
            path.match("metadata/part-*")
            and "SparkXGB" in (saved := json.loads(path.read_text()))["class"]
        ):
            saved["class"] = saved["class"].replace("covey.spark", "xgboost.spark.estimator")
            saved["defaultParamMap"]["use_gpu"] = False
            del saved["covey_version"]
            path.write_text(json.dumps(saved))
        elif path.match("model/part-*"):
            path.write_text(path.read_text().replace("learner", "lear\nner"))


def test_pipelines_load_with_either_packages_stages(frame, tmp_path):
    earlier = xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(X[:, :2], Y), 1)
    keywords = {"xgb_model": earlier, "callbacks": [LearningRateScheduler(lambda _: 0.1)]}
    keywords |= {"coll_cfg": Config(retry=3), "max_depth": np.int64(2), "eta": np.float32(0.5)}
    last = SparkXGBClassifier(features_col="both", n_estimators=2, **keywords)
    first = VectorAssembler(inputCols=NAMES[:2], outputCol="both", handleInvalid="keep")
    model = Pipeline(stages=[first, last]).fit(frame)
    model.save(str(tmp_path / "own"))
    as_xgboost_saves(shutil.copytree(tmp_path / "own", tmp_path / "theirs"))
    stage = PipelineModel.load(str(tmp_path / "theirs")).stages[1]
    assert type(stage) is SparkXGBClassifierModel and stage.uid == last.uid
    assert trees(stage.get_booster()) == trees(model.stages[1].get_booster())
    assert trees(stage.getOrDefault("xgb_model")) == trees(earlier)
    assert stage.getOrDefault("callbacks")[0].learning_rates(0) == 0.1
    assert stage.getOrDefault("coll_cfg").retry == 3 and stage.getOrDefault("max_depth") == 2
    assert stage.getOrDefault("arbitrary_params_dict") == {"eta": 0.5}
    with pytest.raises(AssertionError, match="SparkXGBClassifierModel"):
        SparkXGBClassifier.load(str(next(tmp_path.glob("own/stages/1_*"))))


@pytest.mark.parametrize(
    ("kind", "keywords", "error", "text"),
    [
        (SparkXGBRegressor, {"labelCol": "y"}, ValueError, "use label_col"),
        (SparkXGBRegressor, {"nthread": 2}, ValueError, "spark.task.cpus"),
        (SparkXGBRegressor, {"booster": "gblinear"}, NotImplementedError, "gblinear"),
        (SparkXGBRegressor, {"device": "cuda:1"}, ValueError, "ordinal"),
        (SparkXGBRegressor, {"device": "cuda"}, covey.CoveyError, "must be cpu"),
        (SparkXGBRegressor, {"num_workers": 0}, ValueError, "num_workers"),
        (SparkXGBRegressor, {"qid_col": "query"}, ValueError, "no qid_col"),
        (SparkXGBRegressor, {"early_stopping_rounds": 1}, ValueError, "needs a validation"),
        (SparkXGBRegressor, {"validation_indicator_col": "row"}, TypeError, '"row" is of bigint'),
        (SparkXGBRegressor, {"enable_sparse_data_optim": True}, ValueError, "missing=0"),
        (SparkXGBRegressor, {"features_col": ["a", "z"]}, ValueError, 'no column "z"'),
        (SparkXGBRegressor, {"xgb_model": "model.json"}, ValueError, "a Booster"),
        (SparkXGBRegressor, {"xgb_model": STUMP, "rate_drop": 0.1}, NotImplementedError, "DART"),
        (SparkXGBRegressor, {"eval_metric": len}, ValueError, "take names"),
        (SparkXGBRegressor, {"feature_names": ["a"]}, ValueError, "1 entries, .* 6 features"),
        (SparkXGBClassifier, {"objective": "binary:hinge"}, ValueError, "the labels decide"),
        (SparkXGBRanker, {}, ValueError, "needs a qid_col"),
    ],
)
def test_wrong_keywords_are_named(frame, kind, keywords, error, text):
    with pytest.raises(error, match=text):
        kind(**keywords).fit(frame)


def test_what_would_silently_train_another_model_is_refused(frame):
    named = xgboost.train({"nthread": 1}, xgboost.DMatrix(X, Y, feature_names=NAMES), 1)
    with pytest.raises(ValueError, match="feature_names mismatch"):
        SparkXGBRegressor(features_col=NAMES[::-1], xgb_model=named).fit(frame)
    with pytest.raises(ValueError, match="checkpoint_path"):
        SparkXGBRegressor(checkpoint_dir="run").fit(frame)


def test_an_error_that_cannot_be_unpickled_keeps_its_text():
    class Picky(Exception):
        def __init__(self, first, second):
            super().__init__(f"{first} and {second}")

    assert "Picky: 1 and 2" in str(pickle.loads(_pickled(Picky(1, 2))))
