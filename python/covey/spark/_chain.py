"""RDDs of (matrix, state), and the links between them.

The driver holds each state, and an RDD joins it to the blocks only when it is computed. So every
RDD of a chain is one step from the blocks, and a lost executor takes nothing with it but those.
"""

import dataclasses
import os
import uuid
from collections.abc import Iterable
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from covey._arrays import INT32_MAX, integer
from covey._errors import ArgumentError
from covey._group import alone
from covey.spark._blocks import Blocks, Columns, keep, make_blocks
from covey.spark._jobs import named
from covey.spark._link import Link
from covey.spark._matrix import Matrix
from covey.spark._saver import Saver, settings_of
from covey.spark._task import Recipe
from covey.xgboost import _margins
from covey.xgboost._engine import Engine
from covey.xgboost._state import State

Pairs = RDD[tuple[Matrix, State]]


@dataclasses.dataclass(frozen=True)
class _Chain:
    blocks: Blocks
    state: State
    saver: Saver | None = None
    token: str = dataclasses.field(default_factory=lambda: uuid.uuid4().hex)

    def pairs(self) -> Pairs:
        state, places = self.state, self.blocks.places

        def pair(matrix: Matrix) -> tuple[Matrix, State]:
            margins = _margins.share(state._margins, places[matrix._summary.number])
            return matrix, state._but(_margins=margins)

        rdd = self.blocks.rdd.map(pair)
        vars(rdd)["_covey_chain"] = self
        return rdd


def _summary_and_state(pair: Any) -> Any:
    """What the driver needs of a block. The trees are the same in every block."""
    if not isinstance(pair, tuple | list) or list(map(type, pair)) != [Matrix, State]:
        return None
    summary, state = pair[0]._summary, pair[1]
    return summary, state if summary.number == 0 else state._but(_pieces=())


def _chain_of(rdd: Pairs) -> _Chain:
    """An RDD that is not a link's own, as after saving and loading, must be read first."""
    if not isinstance(rdd, RDD):
        raise TypeError(f"this takes an RDD of (matrix, state), not {type(rdd).__name__}")
    if chain := vars(rdd).get("_covey_chain"):
        assert isinstance(chain, _Chain)
        return chain
    with named(rdd.context, "reading the state"):
        found = rdd.map(_summary_and_state).collect()
    if not found or None in found:
        raise ArgumentError("the RDD must have pairs of (matrix, state), as `prepare` makes")
    summaries, states = zip(*sorted(found, key=lambda pair: pair[0]), strict=True)
    numbers = [(summary.number, summary.blocks) for summary in summaries]
    if numbers != [(i, len(found)) for i in range(len(found))] or any(
        (state.rounds, state._params) != (states[0].rounds, states[0]._params) for state in states
    ):
        raise ArgumentError("the RDD must have each block of one run once, all at the same round")
    numbered = rdd.map(lambda pair: (pair[0]._summary.number, pair[0]))
    blocks = Blocks(keep(numbered, len(found), _values), list(summaries))
    margins = _margins.join(run for state in states for run in state._margins)
    vars(rdd)["_covey_chain"] = chain = _Chain(blocks, states[0]._but(_margins=margins))
    return chain


def _values(_: int, pairs: Iterable[tuple[int, Matrix]]) -> list[Matrix]:
    return [matrix for _, matrix in pairs]


def check_patience(blocks: Blocks, state: State) -> None:
    if state._patience and len(blocks.contents) == 1:
        raise ArgumentError("early stopping needs a column that marks the validation rows")


def _start(blocks: Blocks, state: State, folder: str | os.PathLike[str] | None) -> Pairs:
    check_patience(blocks, state)
    if folder is None:
        return _Chain(blocks, state._but()).pairs()
    saver = Saver(os.fspath(folder), blocks, state, settings_of(blocks, False))
    return _Chain(blocks, saver.resumed, saver).pairs()


def prepare(
    frame: DataFrame,
    state: State,
    *,
    workers: int,
    features_col: str = "features",
    label_col: str = "label",
    weight_col: str | None = None,
    group_col: str | None = None,
    validation_col: str | None = None,
    order_col: str | None = None,
    missing: float = float("nan"),
    checkpoint_dir: str | os.PathLike[str] | None = None,
) -> Pairs:
    """Deals the rows to a block for each worker, and returns an RDD of (matrix, state).

    `state` comes from `covey.xgboost.zero_state`. With `checkpoint_dir`, the newest checkpoint
    there takes its place, and each link that follows saves one. The rows are in the order of a hash
    of their content, or of `order_col`. `validation_col` is true for rows to evaluate on.
    """
    if not isinstance(state, State):
        raise TypeError(f"state must come from zero_state, and is a {type(state).__name__}")
    # This refuses most wrong parameters before any work is done.
    Engine(alone(1), state)
    roles = (features_col, label_col, weight_col, group_col, validation_col, order_col)
    blocks = make_blocks(frame, Columns(*roles, float(missing)), workers)
    try:
        return _start(blocks, state, checkpoint_dir)
    except BaseException:
        blocks.rdd.unpersist()
        raise


def train_next_steps(rdd: Pairs, rounds: int) -> Pairs:
    """One link: trains `rounds` more rounds now, or fewer if it stops early, in one barrier job.

    It returns the same matrices with the new state, whose checkpoint is being written. If a task is
    lost, the link is trained again.
    """
    chain = _chain_of(rdd)
    if integer("rounds", rounds, 0, INT32_MAX) == 0 or chain.state.has_stopped:
        return rdd
    link = Link(chain.blocks, chain.state, chain.token, rounds, Recipe())
    state = link.run()
    if chain.saver:
        chain.saver.save(state, {})
    return _Chain(chain.blocks, state, chain.saver, link.token).pairs()


def collect_state(rdd: Pairs, *, wait: bool = True) -> State:
    """The whole state, with `rounds`, `history` and `booster()`. It waits for the checkpoint that
    is being written, unless told not to, and runs no job."""
    chain = _chain_of(rdd)
    if wait and chain.saver:
        chain.saver.wait()
    return chain.state
