"""Horovod's errors. Those that Covey raises are also its own error for the same cause."""

from covey._errors import ArgumentError, UnsupportedError, WorkerLostError
from covey._errors import HorovodInternalError as HorovodInternalError


class LostError(WorkerLostError, RuntimeError):
    """A worker is lost. Let this reach `elastic.run`."""


class CallError(HorovodInternalError, ArgumentError, RuntimeError):
    """The workers' calls do not fit together, or no worker could make the call."""


class JoinedError(HorovodInternalError, UnsupportedError):
    """The call needs a worker that has joined."""


class HostsUpdatedInterrupt(RuntimeError):
    """Raised by all workers, it has `elastic.run` start the function anew, with present values."""

    def __init__(self, skip_sync: bool) -> None:
        super().__init__(skip_sync)
        self.skip_sync = skip_sync
