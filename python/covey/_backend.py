"""A group's backend over a transport written in Python."""

import abc
import ctypes
import itertools
from collections.abc import Callable
from typing import Any

from covey import _structs
from covey._errors import RestartError, WorkerLostError, status_of


class Transport(abc.ABC):
    """See covey_backend. Its calls come from the group's thread, so no signal's handler can run
    inside one. Any exception but `WorkerLostError` means that the group is beyond repair."""

    can_regroup = False

    def __init__(self, rank: int, workers: int) -> None:
        self.rank, self.workers = rank, workers

    @abc.abstractmethod
    def start(self, tag: int, sends: list[Any], receives: list[Any]) -> Any:
        """Returns a batch for `wait`. The messages last only for this call. A receive may name
        more bytes than will come."""

    @abc.abstractmethod
    def wait(self, batch: Any, seconds: float) -> None: ...

    @abc.abstractmethod
    def agree(self, flags: int, seconds: float) -> int: ...

    def regroup(self) -> None:
        """After a `WorkerLostError`: forms the next group, and sets `rank` and `workers`."""
        raise RestartError("this transport cannot go on without a worker")

    def has_lost_worker(self, seconds: float) -> bool:
        """Whether word of that has come, or comes in so many seconds. It sends no message."""
        return False

    def backend(self) -> Any:
        batches: dict[int, Any] = {}
        numbers, cause = itertools.count(1), ctypes.create_string_buffer(1024)

        def guarded(function: Callable[..., None]) -> Callable[..., int]:
            def call(_: int, *arguments: Any) -> int:
                try:
                    function(*arguments)
                except Exception as error:
                    cause.value = str(error).encode(errors="replace")[:1000]
                    is_loss = isinstance(error, WorkerLostError)
                    return status_of(WorkerLostError if is_loss else RestartError)
                return 0

            return call

        def start(tag: int, sends: Any, sent: int, receives: Any, received: int, out: Any) -> None:
            out[0] = number = next(numbers)
            batches[number] = self.start(tag, sends[:sent], receives[:received])

        def agree(seconds: float, flags: Any) -> None:
            flags[0] = self.agree(flags[0], seconds)

        def shrink(_: float, rank: Any, workers: Any) -> None:
            self.regroup()
            rank[0], workers[0] = self.rank, self.workers

        return _structs.Backend(
            rank=self.rank,
            workers=self.workers,
            start=_structs.Start(guarded(start)),
            # Messages move by themselves, and only a wait finds out whether they are through.
            test=_structs.Test(lambda *_: 0),
            wait=_structs.Wait(guarded(lambda at, seconds: self.wait(batches.pop(at), seconds))),
            agree=_structs.Agree(guarded(agree)),
            shrink=_structs.Shrink(guarded(shrink)) if self.can_regroup else _structs.Shrink(),
            error=_structs.Error(lambda _: ctypes.addressof(cause)),
            takes_shorter=True,
        )
