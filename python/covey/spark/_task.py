"""A link as an executor's Python process sees it, and what the process keeps for the next."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

from pyspark import TaskContext

from covey import _structs
from covey._errors import CoveyError
from covey._group import Group
from covey._native import c
from covey.spark._matrix import VALIDATION, Matrix, Summary, no_rows
from covey.spark._relay import Address
from covey.spark._transport import Client, Relayed
from covey.xgboost._engine import Engine
from covey.xgboost._state import State

_PATIENCE_SECONDS = 600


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


class Result(NamedTuple):
    state: State  # with its own margins, and from worker 0 with the new trees
    warnings: list[str]
    builds: int


@dataclasses.dataclass
class _Held:
    matrix: Matrix
    transport: Relayed
    engine: Engine
    token: str | None = None


_held: _Held | None = None


def _set_up(client: Client, matrix: Matrix, plan: Plan, state: State, old: _Held | None) -> _Held:
    transport = Relayed(client, plan.summary.number, plan.summary.blocks)
    task = TaskContext.get()
    options = _structs.GroupOptions(backend=transport.backend(), threads=task.cpus() if task else 1)
    engine = Engine(Group(options), state)
    engine.load(state)
    if old:
        c.py_booster_adopt(engine.handle, old.engine.handle)
    train, *others = (rows if len(rows) else no_rows(plan.columns) for rows in matrix._sets)
    engine.set_matrices(train, dict(zip([VALIDATION], others, strict=False)))
    return _Held(matrix, transport, engine)


def _work(client: Client, matrix: Matrix) -> Result:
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
        held = _set_up(client, matrix, plan, plan.state, held)
    held.transport.client, engine = client, held.engine
    first, builds = engine.rounds, c.py_booster_builds(engine.handle)
    try:
        engine.grow(plan.rounds)
    except BaseException:
        engine.disconnect(has_failed=True)
        raise
    engine.disconnect()
    state = engine.snapshot()
    held.token, _held = plan.token, held
    new = tuple(piece for piece in state._pieces if piece.end > first and rank == 0)
    builds = c.py_booster_builds(engine.handle) - builds
    return Result(state._but(_pieces=new), engine.take_warnings(), builds)


def run_task(address: Address, matrices: Iterable[Matrix]) -> list[None]:
    """A failure ends the process, which frees the others from XGBoost's sockets."""
    (matrix,) = matrices
    client = Client(address)
    try:
        client.channel.send("done", _work(client, matrix))
        client.take(None, _PATIENCE_SECONDS)
    except CoveyError as error:
        with contextlib.suppress(OSError, CoveyError):
            client.channel.send("failed", error)
            client.take(None, _PATIENCE_SECONDS)
        raise
    finally:
        client.close()
    return []
