"""`cv` and the estimators, of which a program has many in one folder."""

import functools
import pickle
import subprocess
import sys
import threading
import time
import types

import numpy as np
import pytest
import xgboost
from boosting import PARAMS, At, arrays, failing_at, sample
from driver import events
from launch import SCRIPTS, launch
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline
from xgboost.callback import LearningRateScheduler

import covey.xgboost as xgb
from covey import ArgumentError
from covey.xgboost import _fit_folders
from covey.xgboost._digest import Digest

X, Y = arrays(200)


def starts(folder):
    return sorted(event["step"] for one in folder.iterdir() for event in events(one, "start"))


def scaled(labels, margins, scale):
    return margins - scale * labels, np.ones_like(margins)


def scaling_by(scale):
    return lambda labels, margins: scaled(labels, margins, scale)


def test_a_search_over_a_pipeline_finds_what_it_does_with_stock_xgboost(tmp_path):
    def search(model):
        pipeline = Pipeline([("fill", SimpleImputer(strategy="median")), ("trees", model)])
        grid = {"trees__max_depth": [1, 3], "trees__n_estimators": [4, 2]}
        return GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss").fit(X, Y)

    ours, stock = (
        search(xgb.XGBClassifier(checkpoint_dir=tmp_path)),
        search(xgboost.XGBClassifier()),
    )
    scores = [one.cv_results_["mean_test_score"] for one in (ours, stock)]
    np.testing.assert_allclose(*scores, rtol=1e-5)
    assert starts(tmp_path) == [0] * 9
    again = pickle.loads(pickle.dumps(ours))
    np.testing.assert_array_equal(again.predict_proba(X), ours.predict_proba(X))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", [name for name in xgboost.__all__ if name.startswith("XGB")])
def test_an_estimator_keeps_its_parameters_and_gives_stock_xgboost_its_model(tmp_path, name):
    model = clone(getattr(xgb, name)(n_estimators=2, eta=0.5, checkpoint_dir=tmp_path / "run"))
    model.set_params(checkpoint_every=1)
    assert isinstance(model, xgb.XGBModel) and isinstance(model, getattr(xgboost, name))
    stock = getattr(xgboost, name)(n_estimators=2, eta=0.5)
    assert model.get_xgb_params() == stock.get_xgb_params()
    assert clone(model).get_params()["checkpoint_every"] == 1
    model.fit(X, Y, **({"group": [20] * 10} if name == "XGBRanker" else {}))
    assert starts(tmp_path / "run") == [0] and b"covey.xgboost._" not in pickle.dumps(model)
    model.get_booster().save_model(tmp_path / "model.json")
    stock.load_model(tmp_path / "model.json")
    np.testing.assert_array_equal(stock.predict(X), model.predict(X))


VARIANTS = {
    "closures": [{"objective": scaling_by(scale)} for scale in [1, 2]],
    "partials": [{"objective": functools.partial(scaled, scale=scale)} for scale in [1, 2]],
    "schedules": [{"callbacks": [LearningRateScheduler([rate] * 6)]} for rate in [0.1, 0.9]],
    "lengths": [{"n_estimators": 6}, {"n_estimators": 2}],
    "stops": [{"callbacks": [At(lambda _, i, __, n=last: i >= n)]} for last in [9, 1]],
}


@pytest.mark.parametrize("kind", VARIANTS)
def test_fits_find_their_own_checkpoints_in_any_order(tmp_path, kind):
    """Forgetting the finished fits makes this another process of a search, or a restart."""
    models = [xgb.XGBRegressor(**{"n_estimators": 6} | params) for params in VARIANTS[kind]]
    alone = [clone(model).fit(X, Y).predict(X) for model in models]
    assert not np.array_equal(*alone)
    for number in [0, 1, 1, 0]:
        _fit_folders._finished_here.clear()
        model = clone(models[number]).set_params(checkpoint_dir=tmp_path).fit(X, Y)
        np.testing.assert_array_equal(model.predict(X), alone[number])
    assert [step > 0 for step in starts(tmp_path)] == [False, False, True, True]


def test_equal_fits_never_share_a_folder_in_turn_or_side_by_side(tmp_path):
    both = threading.Barrier(2, timeout=60)

    def fit(*callbacks):
        xgb.XGBRegressor(n_estimators=2, callbacks=callbacks, checkpoint_dir=tmp_path).fit(X, Y)

    meeting = At(lambda *_: both.wait() < 0)
    other = threading.Thread(target=fit, args=[meeting])
    other.start()
    fit(meeting)
    other.join()
    fit()
    fit()
    assert starts(tmp_path) == [0] * 4


def test_a_fit_resumes_although_a_watching_callback_holds_the_time(tmp_path):
    def model(*callbacks):
        return xgb.XGBClassifier(n_estimators=6, subsample=0.5, callbacks=callbacks)

    with pytest.raises(ZeroDivisionError):
        model(failing_at(3)).set_params(checkpoint_dir=tmp_path).fit(X, Y)
    watcher = At(lambda *_, began=time.time(): began < 0)  # noqa: B008
    resumed = model(watcher).set_params(checkpoint_dir=tmp_path).fit(X, Y)
    assert starts(tmp_path) == [0, 3]
    assert resumed.get_booster().save_raw() == model().fit(X, Y).get_booster().save_raw()


def test_a_digest_follows_the_globals_that_a_scripts_function_reads():
    def digest(rate, helper):
        script = {}
        exec(
            f"rate = {rate}\ndef helper(i): return {helper}\nf = lambda i: rate * helper(i)", script
        )
        return Digest(script["f"]).text

    assert digest(1, "i") == digest(1, "i")
    assert len({digest(1, "i"), digest(2, "i"), digest(1, "-i")}) == 3


def test_a_digest_follows_a_programs_classes_and_modules():
    def digest(enclosed=1, attribute=1, setting=1):
        settings = types.ModuleType("settings")
        settings.rate = setting

        class Rate:
            factor = attribute

            @property
            def value(self):
                return enclosed * self.factor * settings.rate

        return Digest(Rate()).text

    assert digest() == digest()
    assert len({digest(), digest(enclosed=2), digest(attribute=2), digest(setting=2)}) == 4


def test_a_digest_follows_values_and_not_identities():
    def value(number):
        circle = [threading.Lock(), {"a", "b"}, np.arange(3), scaling_by(np.full(2, number))]
        circle.append(circle)
        return At(circle)

    assert Digest(value(1)).text == Digest(value(1)).text != Digest(value(2)).text


@pytest.mark.parametrize(
    "options",
    [
        {"nfold": 4, "seed": 3, "metrics": {"auc"}},
        {"stratified": True, "early_stopping_rounds": 2},
        {"folds": KFold(2), "callbacks": [LearningRateScheduler(lambda i: 0.9 / (i + 1))]},
    ],
)
def test_resumed_folds_give_stock_xgboosts_table(tmp_path, options):
    arguments = ({"objective": "binary:logistic", "eta": 0.9}, sample()[0], 12)
    broken = options | {"callbacks": [*options.get("callbacks", []), failing_at(2)]}
    with pytest.raises(ZeroDivisionError):
        xgb.cv(*arguments, checkpoint_dir=tmp_path, **broken)
    ours, stock = (
        xgb.cv(*arguments, checkpoint_dir=tmp_path, **options),
        xgboost.cv(*arguments, **options),
    )
    assert starts(tmp_path) == [0, 2] and list(ours) == list(stock)
    np.testing.assert_allclose(ours, stock, atol=1e-5)


def test_a_callback_may_keep_the_folds_boosters():
    class Keeper(xgb.callback.TrainingCallback):
        def after_training(self, model):
            self.boosters = [fold.bst for fold in model.cvfolds]
            return model

    keeper, stopper = Keeper(), At(lambda _, epoch, __: epoch == 1)
    assert len(xgb.cv(PARAMS, sample()[0], 5, callbacks=[keeper, stopper])) == 2
    kept = [(type(one), one.num_boosted_rounds()) for one in keeper.boosters]
    assert kept == [(xgboost.Booster, 2)] * 3


def test_mistakes_are_named():
    rows = sample()[0]
    for text, call in [
        ("nfold is 601", lambda: xgb.cv({}, rows, nfold=601)),
        ("from 0 to 599", lambda: xgb.cv({}, rows, folds=[([0, 1], [600])])),
        ("QuantileDMatrix", lambda: xgb.cv({}, xgb.QuantileDMatrix(X, Y))),
        ("takes a URI", lambda: xgb.cv({}, rows, checkpoint_dir="s3://run")),
        ("Invalid classes", lambda: xgb.XGBClassifier().fit(X, Y + 1)),
        ("group or qid", lambda: xgb.XGBRanker().fit(X, Y)),
        ("eval_set 0", lambda: xgb.XGBRegressor().fit(X, Y, sample_weight_eval_set=[Y])),
        (
            "sample_weight",
            lambda: xgb.XGBRegressor(objective=scaling_by(1)).fit(X, Y, sample_weight=Y),
        ),
    ]:
        with pytest.raises(ArgumentError, match=text):
            call()


def test_an_estimator_and_folds_resume_after_kills(memory_path):
    """The script compares its results with unbroken runs, and prints the rounds that it grew."""
    grown = launch("covey", 1, memory_path, SCRIPTS / "boost_fits.py", memory_path).split()
    assert len(events(memory_path / "run", "fault")) == 2
    assert grown[0] == "0" and 0 < int(grown[1]) < 40


def test_all_but_the_estimators_works_without_scikit_learn():
    script = """if True:
        import sys
        sys.modules["sklearn"] = sys.modules["pandas"] = None
        import numpy as np, covey.xgboost as xgb
        print(*xgb.cv({}, xgb.DMatrix(np.eye(6), np.arange(6)), 1), flush=True)
        xgb.XGBClassifier()
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "test-rmse-mean" in done.stdout and "ImportError" in done.stderr.splitlines()[-1]
