"""XGBoost's callbacks on the driver, where they outlive every task."""

from collections.abc import Sequence
from typing import Any

from covey._group import alone
from covey.spark._task import Order
from covey.xgboost._booster import Piece
from covey.xgboost._callbacks import Callbacks
from covey.xgboost._engine import Engine
from covey.xgboost._growing import Growing
from covey.xgboost._model import Prefix
from covey.xgboost._state import State


class Steering:
    """It keeps a copy of the model, to which the tasks send each round.

    The callbacks see a round once. If it is trained again after a loss, the tasks get the order
    that they got before, and so grow the same trees.
    """

    def __init__(
        self,
        state: State,
        callbacks: Sequence[Any],
        prefix: Prefix | None,
        columns: int,
        rounds: int,
    ) -> None:
        self._engine = engine = Engine(alone(1), state)
        engine.load(state)
        engine.columns = columns
        self._model = Growing(engine, state._features, prefix)
        self._hooks = Callbacks(callbacks, engine, self._model)
        self._is_needed, self._rounds = bool(callbacks), rounds
        self._orders: dict[int, Order] = {}  # by the number of rounds before
        self.has_stopped = False

    def _decide(self, stops: bool) -> None:
        done = self._engine.rounds
        self.has_stopped = stops or (done < self._rounds and self._hooks.before_round())
        self._orders[done] = Order(tuple(self._engine.changes.items()), self.has_stopped)

    def begin(self, saved: dict[str, Any]) -> None:
        """With what `saved` gave for the checkpoint that the run resumes from, if any."""
        self._model._attributes = saved.get("attributes", self._model._attributes)
        self._decide(self._hooks.begin(saved.get("stopped_by")))

    def saved(self) -> dict[str, Any]:
        return {"attributes": self._model.attributes(), "stopped_by": self._hooks.stopped_by}

    def order_after(self, rounds: int) -> Order | None:
        """None if there are no callbacks, so that the tasks need not wait for the driver."""
        return self._orders[rounds] if self._is_needed else None

    def see(self, rounds: int, outline: bytes, pieces: Sequence[Piece]) -> Order:
        """Takes the newest of so many rounds."""
        if rounds > self._engine.rounds:
            self._engine.add_rounds(outline, pieces)
            self._decide(self._hooks.after_round())
        return self._orders[rounds]

    def end(self, state: State) -> Any:
        """The booster, as the callbacks leave it."""
        self._engine.load(state)
        return self._hooks.end()
