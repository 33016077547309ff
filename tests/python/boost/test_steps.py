"""Chains of states."""

import pickle
import random

import numpy as np
import pytest
import xgboost
from boosting import DART, PARAMS, sample, trees

import covey
from covey.xgboost import _margins, next_steps, zero_state

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("seed", range(3))
def test_any_chain_gives_the_trees_of_one_call(seed):
    draw, (train, valid) = random.Random(seed), sample()
    evals = [(train, "train"), (valid, "valid")]
    whole = next_steps(train, zero_state(PARAMS), 14, evals=evals)
    states = [zero_state(PARAMS)]
    while (state := draw.choice(states[-2:])).rounds < 14:
        state = pickle.loads(pickle.dumps(state)) if draw.random() < 0.3 else state
        rounds = min(draw.randrange(4), 14 - state.rounds)
        states.append(next_steps(train, state, rounds, evals=evals))
        assert states[-1].rounds == state.rounds + rounds
    assert trees(state.booster()) == trees(whole.booster())
    assert state.history == whole.history and len(state.history["valid"]["logloss"]) == 14
    assert train.get_base_margin().size == 0


def test_predictions_follow_a_matrixs_content():
    first = next_steps(sample()[0], zero_state(PARAMS), 5)
    next_steps(sample()[0], pickle.loads(pickle.dumps(first)), 1)
    other = sample()[0]
    other.set_label(1 - other.get_label())
    with pytest.warns(RuntimeWarning, match="makes them anew from 5 rounds"):
        later = next_steps(other, first, 30)
    assert np.mean((later.booster().predict(other) > 0.5) == other.get_label()) > 0.8


def test_early_stopping_lasts_through_a_chain():
    train, valid = sample()
    state = zero_state(PARAMS | {"eta": 1}, early_stopping_rounds=4)
    for _ in range(30):
        state = next_steps(train, pickle.loads(pickle.dumps(state)), 3, evals=[(valid, "valid")])
    assert state.has_stopped and state.rounds == state.best_round + 5
    assert state.best_round == np.argmin(state.history["valid"]["logloss"])
    assert state.booster().num_boosted_rounds() == state.best_round + 1


def test_dart_is_reloaded_only_after_a_break():
    train = sample()[0]
    half = next_steps(train, zero_state(DART), 4)
    whole = trees(next_steps(train, half, 4).booster())
    with pytest.warns(RuntimeWarning, match="resumes by reloading"):
        assert trees(next_steps(train, half, 4).booster()) == whole


def test_runs_of_margins_can_be_dealt_and_joined_again():
    draw = np.random.default_rng(0)
    for _ in range(100):
        totals = draw.integers(1, 6, 2).tolist()
        runs = [_margins.Run(i, 0, draw.random((n, 2), "f4")) for i, n in enumerate(totals)]
        edges = [[0, *sorted(draw.integers(n + 1, size=2).tolist()), n] for n in totals]
        shares = [
            _margins.share(runs, [(range(*own[w : w + 2]), own[-1]) for own in edges])
            for w in range(3)
        ]
        dealt = [run for share in shares for run in _margins.unpack(_margins.pack(share))]
        assert _margins.pack(_margins.join(dealt)) == _margins.pack(runs)


def test_mistakes_are_named_and_spoil_no_state():
    train, valid = sample()
    state = next_steps(train, zero_state(PARAMS), 2)
    narrow = xgboost.DMatrix(np.ones((3, 2)), np.ones(3))
    wide = xgboost.DMatrix(np.ones((3, 9)), np.ones(3))
    several = xgboost.DMatrix(np.ones((3, 6)), np.ones((3, 2)))
    for kind, text, call in [
        (TypeError, "DMatrix, not ndarray", lambda: next_steps(np.ones((3, 6)), state, 1)),
        (
            covey.ArgumentError,
            "no labels",
            lambda: next_steps(xgboost.DMatrix(np.ones((3, 6))), state, 1),
        ),
        (TypeError, "zero_state", lambda: next_steps(train, PARAMS, 1)),
        (covey.ArgumentError, "rounds is -1", lambda: next_steps(train, state, -1)),
        (
            covey.ArgumentError,
            "9 columns",
            lambda: next_steps(train, state, 1, evals=[(wide, "n")]),
        ),
        (covey.ArgumentError, "2 columns, and the model 6", lambda: next_steps(narrow, state, 1)),
        (
            covey.MismatchError,
            "evaluations",
            lambda: next_steps(train, state, 1, evals=[(valid, "v")]),
        ),
        (covey.ArgumentError, "2 labels a row", lambda: next_steps(several, state, 1)),
        (
            covey.ArgumentError,
            "max_depth",
            lambda: next_steps(train, zero_state({"max_depth": "x"}), 1),
        ),
        (covey.ArgumentError, "before its first round", zero_state().booster),
    ]:
        with pytest.raises(kind, match=text):
            call()
    assert next_steps(train, state, 1).rounds == 3


def test_a_later_releases_pickle_is_refused():
    state = zero_state()
    with pytest.raises(covey.MismatchError, match="upgrade"):
        state.__setstate__(state.__getstate__() | {"version": 2})
