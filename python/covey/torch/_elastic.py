"""The transport of `covey run --engine torch`, whose group is formed anew in living processes."""

import contextlib
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

from covey._backend import Transport
from covey._errors import RestartError, WorkerLostError
from covey._roster import Generation, Roster, is_newcomer
from covey.torch._gloo import Gloo
from covey.torch._meshes import Meshes, open_store
from covey.torch._waiter import Waiter

T = TypeVar("T")


class Elastic(Transport):
    can_regroup = True

    def __init__(self, timeout: timedelta) -> None:
        self._timeout, self._roster, self._place = timeout, Roster(), Generation()
        self._store: Any = None
        if is_newcomer():
            self._connect()
        while not hasattr(self, "_gloo"):
            with contextlib.suppress(WorkerLostError):
                self.regroup()

    def _connect(self) -> None:
        self._gloo = Gloo(self._halting(Meshes, self._roster, self._place, self._timeout).own)
        self._waiter = Waiter(self._roster, self._place)
        self.rank, self.workers = self._place.rank, self._place.workers

    def _halting(self, work: Callable[..., T], *arguments: Any) -> T:
        """Makes one worker's failure that of all."""
        cause = "a worker is lost"
        if not self._place.is_halted:
            try:
                return work(*arguments)
            except (RuntimeError, WorkerLostError) as error:
                cause = str(error)
        self._roster.halt(self._place)
        raise WorkerLostError(cause)

    def regroup(self) -> None:
        self._roster.halt(self._place)
        # Closing the old store frees those who still wait in it.
        self._store = open_store()
        self._place = self._roster.next_generation(self._store.port)
        self._connect()

    def start(self, tag: int, sends: list[Any], receives: list[Any]) -> Any:
        return self._halting(self._gloo.start, tag, sends, receives)

    def wait(self, batch: Any, seconds: float) -> None:
        self._halting(self._waiter.do, self._gloo.wait, batch, seconds)

    def agree(self, flags: int, seconds: float) -> int:
        return self._halting(self._agree, flags, seconds)

    def _agree(self, flags: int, seconds: float) -> int:
        result = None
        with contextlib.suppress(RuntimeError, WorkerLostError):
            result = self._waiter.do(self._gloo.agree, flags, seconds)
        result = self._roster.conclude_agreement(self._place, result)
        if result is None:
            raise WorkerLostError("a worker is lost")
        return result

    def has_lost_worker(self, seconds: float) -> bool:
        with contextlib.suppress(RestartError):
            self._roster.wait(lambda: self._place.is_halted, seconds)
        return self._place.is_halted
