"""A link as an executor's Python process sees it, and what the process keeps for the next."""

import contextlib
import dataclasses
import pickle
import traceback
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import xgboost
from pyspark import cloudpickle

from covey import _structs
from covey._arrays import Array
from covey._group import Group
from covey._native import c
from covey.spark._jobs import task_threads
from covey.spark._matrix import Matrix, Summary, evaluations_of, no_rows
from covey.spark._relay import Address
from covey.spark._transport import Client, Relayed
from covey.spark._vectors import values_of
from covey.xgboost._custom import Metric, Objective, custom_round
from covey.xgboost._engine import Engine
from covey.xgboost._params import Settings
from covey.xgboost._rows import Rows
from covey.xgboost._state import State

_PATIENCE_SECONDS = 600


class Recipe(NamedTuple):
    """How a run's rounds are trained, beside its parameters."""

    evaluates_training: bool = False
    is_categorical: Array | None = None
    feature_weights: Array | None = None
    objective: Objective | None = None
    metric: Metric | None = None


class Order(NamedTuple):
    """What the driver's callbacks have decided between two rounds."""

    changes: Settings
    stops: bool


class Hello(NamedTuple):
    given: Summary  # the block of the task's partition
    held: Summary | None = None  # that of the process's latest link
    token: str | None = None  # and the state that it ended with


class Plan(NamedTuple):
    summary: Summary  # of the block to train on
    columns: int
    rounds: int
    state: State | None  # None if every process holds it, and so they all go on as they are
    token: str  # of the state to come
    order: Order | None  # before the first round; None if the driver has no say between rounds


class Result(NamedTuple):
    state: State  # with its own margins, and from worker 0 with the new trees
    warnings: list[str]
    builds: int


@dataclasses.dataclass
class _Held:
    matrix: Matrix
    transport: Relayed
    engine: Engine
    grow: Callable[[int], None]
    token: str | None = None


_held: _Held | None = None


def _dmatrix(rows: Rows) -> Any:
    """For a function of the user's to take the labels, weights and groups from."""
    matrix = xgboost.DMatrix(values_of("", rows), rows.labels, nthread=task_threads())
    weights = rows.weights
    if rows.groups is not None:
        _, firsts, sizes = np.unique(rows.groups, return_index=True, return_counts=True)
        matrix.set_group(sizes)
        weights = None if weights is None else weights[firsts]
    matrix.set_info(weight=weights, base_margin=rows.base_margins)
    return matrix


def _grower(
    engine: Engine, recipe: Recipe, train: Rows, evaluations: dict[str, Rows]
) -> Callable[[int], None]:
    if recipe.objective is None and recipe.metric is None:
        return engine.grow
    made = {rows: _dmatrix(rows) for rows in dict.fromkeys([train, *evaluations.values()])}
    evals = [(made[rows], name) for name, rows in evaluations.items()]

    def grow(rounds: int) -> None:
        for _ in range(rounds):
            custom_round(engine, made[train], evals, recipe.objective, recipe.metric)

    return grow


def _set_up(client: Client, matrix: Matrix, plan: Plan, recipe: Recipe, old: _Held | None) -> _Held:
    assert plan.state is not None
    transport = Relayed(client, plan.summary.number, plan.summary.blocks)
    options = _structs.GroupOptions(backend=transport.backend(), threads=task_threads())
    engine = Engine(Group(options), plan.state)
    engine.load(plan.state)
    if old:
        c.py_booster_adopt(engine.handle, old.engine.handle)
    sets = [
        dataclasses.replace(
            rows if len(rows) else no_rows(plan.columns),
            is_categorical=recipe.is_categorical,
            feature_weights=recipe.feature_weights,
        )
        for rows in matrix._sets
    ]
    evaluations = evaluations_of(sets, recipe.evaluates_training)
    engine.set_matrices(sets[0], evaluations)
    return _Held(matrix, transport, engine, _grower(engine, recipe, sets[0], evaluations))


def _rounds_since(state: State, first: int) -> State:
    return state._but(_pieces=tuple(piece for piece in state._pieces if piece.end > first))


def _grow_as_ordered(client: Client, held: _Held, rounds: int, order: Order) -> None:
    """Worker 0 shows the driver each round, and all wait for its answer."""
    engine = held.engine
    end = engine.rounds + rounds
    engine.change(order.changes)
    while engine.rounds < end and not order.stops:
        held.grow(1)
        if engine.group.rank == 0:
            news = _rounds_since(engine.snapshot(), engine.rounds - 1)
            client.channel.send("round", (engine.rounds, news._outline, news._pieces))
        order = client.take(None, _PATIENCE_SECONDS)
        engine.change(order.changes)


def _work(client: Client, matrix: Matrix, recipe: Recipe) -> Result:
    global _held
    held, _held = _held, None
    client.channel.send(
        Hello(matrix._summary, *((held.matrix._summary, held.token) if held else ()))
    )
    rank, plan = client.take(None, _PATIENCE_SECONDS)
    if held and held.matrix._summary == plan.summary:
        matrix = held.matrix
    else:
        held = None
    if held is None or plan.state is not None:
        held = _set_up(client, matrix, plan, recipe, held)
    held.transport.client, engine = client, held.engine
    first, builds = engine.rounds, c.py_booster_builds(engine.handle)
    try:
        if plan.order is None:
            held.grow(plan.rounds)
        else:
            _grow_as_ordered(client, held, plan.rounds, plan.order)
    except BaseException:
        engine.disconnect(has_failed=True)
        raise
    engine.disconnect()
    state = engine.snapshot()
    held.token, _held = plan.token, held
    state = _rounds_since(state, first if rank == 0 else state.rounds)
    builds = c.py_booster_builds(engine.handle) - builds
    return Result(
        state._but(_changes=tuple(engine.changes.items())), engine.take_warnings(), builds
    )


def _pickled(error: Exception) -> bytes:
    """An error whose constructor takes other arguments than it keeps goes as its text."""
    try:
        data: bytes = cloudpickle.dumps(error)  # type: ignore[no-untyped-call]
        pickle.loads(data)
    except Exception:
        return pickle.dumps(RuntimeError("".join(traceback.format_exception(error))))
    return data


def run_task(address: Address, recipe: Recipe, matrices: Iterable[Matrix]) -> list[None]:
    """A failure ends the process, which frees the others from XGBoost's sockets."""
    (matrix,) = matrices
    client = Client(address)
    try:
        client.channel.send("done", _work(client, matrix, recipe))
        client.take(None, _PATIENCE_SECONDS)
    except Exception as error:
        error.add_note(f"In a task:\n{''.join(traceback.format_tb(error.__traceback__))}")
        with contextlib.suppress(Exception):
            client.channel.send("failed", _pickled(error))
            client.take(None, _PATIENCE_SECONDS)
        raise
    finally:
        client.close()
    return []
