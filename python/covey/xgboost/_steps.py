"""Training as a chain of states."""

import threading
from typing import Any

from covey._arrays import INT32_MAX, integer
from covey.xgboost._engine import Engine, training_group
from covey.xgboost._features import Evals, features_of, read_matrices
from covey.xgboost._state import State

_taking = threading.Lock()


def _engine_at(state: State) -> Engine:
    """Reuses the engine that made the state, unless it has trained on since."""
    with _taking:
        engine: Engine | None = state._engine
        object.__setattr__(state, "_engine", None)
    group = training_group() if engine is None else engine.group
    if not group._match("next_steps", state.rounds, count=engine is not None).all() or not engine:
        engine = Engine(group, state)
        engine.load(state)
    return engine


def next_steps(matrix: Any, state: State, rounds: int, *, evals: Evals | None = None) -> State:
    """The state after `rounds` more rounds on a `DMatrix`, or fewer if it stops early.

    Neither argument changes, and a chain of calls gives the trees of one long call. `evals` are
    pairs of a matrix and its name, with the same names in every call. On several workers this is
    collective, and each gives its own rows.
    """
    if not isinstance(state, State):
        raise TypeError(f"state must come from zero_state, and is a {type(state).__name__}")
    if integer("rounds", rounds, 0, INT32_MAX) == 0 or state.has_stopped:
        return state
    features = state._features or features_of("the training matrix", matrix)
    rows, evaluations = read_matrices(matrix, evals, features)
    engine = _engine_at(state)
    engine.group._match("next_steps", rounds, features, list(evaluations))
    try:
        engine.set_matrices(rows, evaluations)
        engine.grow(rounds)
    except BaseException:
        engine.disconnect(has_failed=True)
        raise
    engine.disconnect()
    engine.warn()
    return engine.snapshot()._but(_features=features, _engine=engine)
