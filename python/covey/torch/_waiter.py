"""Waits for Gloo in a way that a halt can end."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from covey._caller import Caller
from covey._errors import RestartError, WorkerLostError
from covey._roster import Generation, Roster

T = TypeVar("T")


class Waiter:
    """If a connection closes in the middle of a message, Gloo waits for the rest until its timeout.
    So a thread of the generation's does the waiting, and a halt leaves it behind."""

    def __init__(self, roster: Roster, place: Generation) -> None:
        self._roster, self._place, self._caller = roster, place, Caller()

    def do(self, work: Callable[..., T], *arguments: Any) -> T:
        roster, future = self._roster, self._caller.submit(work, *arguments)
        future.add_done_callback(lambda _: roster.wake())
        # A launcher that gives up halts the generation too, and the next one raises this again.
        with contextlib.suppress(RestartError):
            roster.wait(lambda: future.done() or self._place.is_halted)
        if not future.done():
            raise WorkerLostError("a worker is lost")
        # Raising the failure itself would put it in a cycle with this frame, and Gloo's works too.
        if isinstance(failure := future.exception(), RuntimeError):
            raise WorkerLostError(str(failure))
        return future.result()
