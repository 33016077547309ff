"""An exception for each status of the C library."""


class CoveyError(Exception):
    """The base of Covey's errors."""


class ArgumentError(CoveyError, ValueError):
    """A call breaks a documented rule."""


class InputError(CoveyError, ValueError):
    """A file is missing, malformed or damaged."""


class RangeError(CoveyError, IndexError):
    """An id is outside its table."""


class MismatchError(CoveyError):
    """Stored work belongs to other data, other settings or a later format."""


class OutOfMemoryError(CoveyError, MemoryError):
    """An allocation failed."""


class StorageError(CoveyError, OSError):
    """The operating system refused a read or a write."""


class NumericError(CoveyError, ArithmeticError):
    """A value is not finite."""


class UnsupportedError(CoveyError, NotImplementedError):
    """This build or backend lacks the feature."""


class HorovodInternalError(CoveyError):
    """A collective call has failed. `covey.horovod` offers this name, which catches any loss."""


class WorkerLostError(HorovodInternalError):
    """The group must recover before it is used again. Let it reach `covey.run`."""


class RestartError(CoveyError):
    """The group cannot recover. Let it end the process, so that the launcher starts all anew."""


class Stopped(SystemExit):
    """The run was asked to stop, and can be resumed. Uncaught, it exits with 75."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message)
        self.code = 75


BY_STATUS: dict[int, type[BaseException]] = dict(
    enumerate(
        [
            ArgumentError,
            InputError,
            RangeError,
            MismatchError,
            OutOfMemoryError,
            StorageError,
            NumericError,
            UnsupportedError,
            WorkerLostError,
            RestartError,
            Stopped,
        ],
        start=1,
    )
)


def status_of(kind: type[BaseException]) -> int:
    return next(status for status, known in BY_STATUS.items() if issubclass(kind, known))
