"""Stores the folders and pickles of `covey.xgboost`. Each has 3 rounds, and is trained on to 5."""

import contextlib
import pickle

import numpy as np
import xgboost
from stored_data import X, Y

import covey.xgboost

PARAMS = {"objective": "binary:logistic", "max_depth": 2}


class Interrupt(xgboost.callback.TrainingCallback):
    def before_iteration(self, model, epoch, evals_log):
        if epoch == 3:
            raise InterruptedError


def margins(booster):
    return booster.predict(xgboost.DMatrix(X), output_margin=True)


def estimator(folder, callbacks=None):
    options = {"n_estimators": 5, "max_depth": 2, "callbacks": callbacks, "checkpoint_every": 3}
    return covey.xgboost.XGBClassifier(**options, checkpoint_dir=folder)


def fit(folder, callbacks=None):
    model = estimator(folder, callbacks).fit(X, Y, eval_set=[(X, Y)], verbose=False)
    return np.array(model.evals_result()["validation_0"]["logloss"])


def cv(folder, callbacks=None):
    options = {"nfold": 2, "callbacks": callbacks, "checkpoint_every": 3, "checkpoint_dir": folder}
    return covey.xgboost.cv(PARAMS, xgboost.DMatrix(X, Y), 5, **options).to_numpy()


# Each call gets a folder of its own, and returns each round's scores.
SEARCHES = {"fits": fit, "folds": cv}


def train_linear(folder, rounds):
    """XGBoost's own booster trains this."""
    params = {"booster": "gblinear", "nthread": 1}
    return covey.xgboost.train(params, xgboost.DMatrix(X, Y), rounds, checkpoint_dir=folder)


def train_dart(folder, rounds):
    """The checkpoints hold the earlier model's trees too."""
    options = {"xgb_model": folder.with_name("earlier.json"), "checkpoint_dir": folder}
    params = PARAMS | {"rate_drop": 0.5}
    return covey.xgboost.train(params, xgboost.DMatrix(X, Y), rounds, **options)


TRAININGS = {"gblinear": train_linear, "dart": train_dart}


def store_boosting(folder, work):
    rows = xgboost.DMatrix(X, Y)
    booster = covey.xgboost.train(PARAMS, rows, 3, checkpoint_dir=folder / "xgboost")
    np.savetxt(folder / "xgboost-margins.txt", margins(booster), "%.9g")
    booster.save_model(folder / "earlier.json")
    state = covey.xgboost.next_steps(rows, covey.xgboost.zero_state(PARAMS), 3)
    (folder / "state.pickle").write_bytes(pickle.dumps(state, 4))
    for name, train in TRAININGS.items():
        np.savetxt(folder / f"{name}-margins.txt", margins(train(folder / name, 3)), "%.9g")
    for name, search in SEARCHES.items():
        np.savetxt(folder / f"{name}-scores.txt", search(folder / name), "%.9g")
        with contextlib.suppress(InterruptedError):
            search(folder / name, [Interrupt()])
    model = estimator(None).fit(X, Y)
    (folder / "estimator.pickle").write_bytes(pickle.dumps(model, 4))
    np.savetxt(folder / "estimator-probabilities.txt", model.predict_proba(X)[:, 1], "%.9g")
