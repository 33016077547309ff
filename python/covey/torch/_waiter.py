"""Waits for Gloo in a way that a halt can end."""

import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from covey._errors import RestartError, WorkerLostError
from covey._roster import Generation, Roster

T = TypeVar("T")


class Waiter:
    """If a connection closes in the middle of a message, Gloo waits for the rest until its timeout.
    So a thread of the generation's does the waiting, and a halt leaves it behind."""

    def __init__(self, roster: Roster, place: Generation) -> None:
        self._roster, self._place = roster, place
        self._jobs: queue.SimpleQueue[tuple[Any, ...] | None] = queue.SimpleQueue()
        self._results: list[Any] = []
        threading.Thread(target=self._serve, name="covey waiter", daemon=True).start()
        roster.end_at_halt(place, lambda: self._jobs.put(None))

    def do(self, work: Callable[..., T], *arguments: Any) -> T:
        self._jobs.put((work, *arguments))
        # A launcher that gives up halts the generation too, and the next one raises this again.
        with contextlib.suppress(RestartError):
            self._roster.wait(lambda: bool(self._results) or self._place.is_halted)
        if not self._results:
            raise WorkerLostError("a worker is lost")
        result: T = self._results.pop()
        if isinstance(result, Exception):
            raise result
        return result

    def _serve(self) -> None:
        while job := self._jobs.get():
            try:
                result = job[0](*job[1:])
            except Exception as error:
                result = error.with_traceback(None)
            del job
            self._results.append(result)
            self._roster.wake()
