"""The elastic state, and the recovery loop around a training function."""

import atexit
import contextlib
import ctypes
import functools
import itertools
import math
import os
import signal
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, SupportsFloat, TypeVar

from covey import _codec, _structs, _values
from covey._arrays import INT32_MAX, c_text, integer, view
from covey._caller import Handle
from covey._errors import (
    ArgumentError,
    MismatchError,
    RestartError,
    Stopped,
    WorkerLostError,
    status_of,
)
from covey._group import init
from covey._native import c
from covey._sampler import Epochs

T = TypeVar("T")
S = TypeVar("S", bound="State")
P = ParamSpec("P")

_numbers = itertools.count(1)
_states: weakref.WeakSet["State"] = weakref.WeakSet()


def _launchers_folder() -> Path | None:
    if "COVEY_RUN_FOLDER" in os.environ:
        return Path(os.environ["COVEY_RUN_FOLDER"])
    # torchrun keeps one folder through its restarts, with the file in attempt_N/LOCAL_RANK.
    error_file = Path(os.environ.get("TORCHELASTIC_ERROR_FILE", ""))
    restarts = os.environ.get("TORCHELASTIC_MAX_RESTARTS", "0") != "0"
    if restarts and error_file.parent.parent.name.startswith("attempt_"):
        return error_file.parents[2] / "covey"
    return None


def default_folder() -> Path | None:
    """A program's later states must not resume from its first."""
    folder, number = _launchers_folder(), next(_numbers)
    return folder / f"state-{number}" if folder and number > 1 else folder


def _warn(_: int, message: bytes) -> None:
    # `covey run` prints it from the log.
    if "COVEY_CONTROL_FOLDER" not in os.environ:
        warnings.warn(message.decode(errors="replace"), RuntimeWarning, stacklevel=1)


warn = _structs.Warn(_warn)


def _close(pointer: int) -> None:
    c.py_state_salvage(pointer)
    c.state_destroy(pointer)


@atexit.register
def _salvage_all() -> None:
    for state in list(_states):
        state._salvage()


class State:
    """A run's progress: the keyword arguments, as attributes, and plain values set later.

    A value is anything with `state_dict` and `load_state_dict`, such as a model, an optimiser, a
    scheduler or a sampler; or numbers, text, arrays and tensors, alone or in built-in containers,
    a dataclass or a namespace. All workers hold the same values, and worker 0's win if they differ.

    Checkpoints go to `folder` in the background, every `checkpoint_seconds`, or else every
    `checkpoint_every` commits. The folder is the launcher's by default, and without a launcher
    there is none. With fewer survivors than `min_workers`, the launcher restarts the run.
    """

    def __init__(
        self,
        *,
        folder: str | os.PathLike[str] | None = None,
        checkpoint_every: int = 0,
        checkpoint_seconds: float = 30,
        min_workers: int = 1,
        **values: Any,
    ) -> None:
        self._group = init()
        self._folder = default_folder() if folder is None else folder
        options = _structs.StateOptions(
            run_folder=None if self._folder is None else c_text("folder", self._folder),
            checkpoint_every=integer("checkpoint_every", checkpoint_every, 0),
            checkpoint_seconds=checkpoint_seconds,
            min_workers=integer("min_workers", min_workers, 1, INT32_MAX),
            warn=warn,
        )
        group = self._group
        self._handle = Handle(group._caller, "state_create", _close, group._handle, options)
        group._do(c.py_state_add_blob, self._handle, b"python")
        self._is_synced = False
        self._given: list[str] = []
        self._held: dict[str, _values.Held] = {}  # at the latest commit
        self._joined: list[Any] = []
        self._hold(values)
        _states.add(self)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def commit(self, loss: SupportsFloat | None = None) -> None:
        """Collective: makes the present values the point to go back to, on all surviving workers or
        on none. It copies them, and sends nothing but an embedding's changed rows. `loss` is for
        the log. Raises `Stopped`, with the commit made, if the run was asked to stop."""
        if not self._is_synced:
            raise ArgumentError(
                "a state must be synced, or be given to @covey.run, before a commit"
            )
        logged = math.nan if loss is None else float(getattr(loss, "detach", lambda: loss)())
        self._settle()
        held = self._stage()
        try:
            self._group._do(c.state_commit, self._handle, logged)
        except Stopped:
            self._held = held
            raise
        self._held = held

    def restore(self) -> None:
        """Puts this worker's values back as they were at the latest commit or sync."""
        if self._is_synced:
            self._group._do(c.state_rollback, self._handle)
            self._load()

    def sync(self) -> None:
        """Collective: gives every worker the same values. The first time, those are the newest
        checkpoint's, if there is one. After a `WorkerLostError` they are the latest commit's, in a
        group of the survivors. Otherwise they are worker 0's present ones, which it commits."""
        was_synced, has_failed = self._is_synced, self._group._generation < 0
        if not was_synced:
            self._held = self._stage()
        elif not has_failed:
            self.commit()
        self._group._do(c.py_state_enter, self._handle)
        workers = self._load()
        self._is_synced = True
        if (was_synced and has_failed) or workers != self._group.workers:
            self._on_new_group()

    def checkpoint(self) -> None:
        """Collective: starts saving the latest commit in the background."""
        self._group._do(c.state_checkpoint, self._handle)

    def progress(self) -> None:
        """Tells the watchdog of `covey run` that long work without a collective call is moving."""
        c.py_report_progress()

    def _hold(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if name.startswith("_") or hasattr(type(self), name):
                raise ArgumentError(f'a state cannot hold a value named "{name}"')
            setattr(self, name, value)
            self._given.append(name)

    def _join_tables(self) -> None:
        """Parts that keep their values in C have the C state commit them."""
        for name in self._names():
            for path, part in _values.parts_of(getattr(self, name)):
                if not hasattr(part, "_join_state") or part in self._joined:
                    continue
                part._join_state(self._handle, f"{name}.{path}".rstrip("."))
                self._joined.append(part)

    def _on_new_group(self) -> None:
        pass

    def _names(self) -> list[str]:
        return [name for name in vars(self) if not name.startswith("_")]

    def _settle(self) -> None:
        due, self._group._before_commit = self._group._before_commit, {}
        for settle in due:
            settle()

    def _held_objects(self) -> list[str]:
        return [name for name, held in self._held.items() if _values.is_object(held.value)]

    def _stage(self) -> dict[str, _values.Held]:
        held = {name: getattr(self, name) for name in self._names()}
        objects = [name for name, value in held.items() if _values.is_object(value)]
        for name in sorted(set(objects) ^ set(self._held_objects())) if self._is_synced else []:
            raise ArgumentError(
                f'the object "{name}" came or went after the first sync, so a restarted program '
                "could not load it; give it to the state at the start, or hold its state_dict()"
            )
        self._join_tables()
        encoding = _codec.Encoding(
            {name: _values.contents_of(value) for name, value in held.items()},
            objects=objects,
            workers=self._group.workers,
        )
        epoch = next(
            (value._epoch_in_use for value in held.values() if isinstance(value, Epochs)), 0
        )
        room = ctypes.c_void_p()
        self._group._do(c.py_state_stage, self._handle, epoch, encoding.size, room)
        encoding.write(view(room.value, encoding.size, "u1"))
        return {name: _values.hold(value) for name, value in held.items()}

    def _load(self) -> int:
        """Sets the values to the latest commit's, and returns the worker count of its time."""
        size = ctypes.c_size_t()
        blob = view(self._group._do(c.py_state_blob, self._handle, size), size.value, "u1")
        place = os.fspath(self._folder or "the state")
        saved, header = _codec.decode(blob, place)

        def mismatch(cause: str) -> MismatchError:
            return MismatchError(
                f"{place} belongs to another run: {cause}; go back to that, or use a new folder"
            )

        objects = self._held_objects()
        for name in [] if self._is_synced else self._given:
            if name not in saved:
                raise mismatch(f'it has no "{name}"')
        for name in sorted(set(objects).symmetric_difference(header["objects"])):
            raise mismatch(f'"{name}" was {"not " * (name in objects)}an object with a state')
        for name in set(self._names()).difference(saved):
            delattr(self, name)
        self._group._before_commit = {}
        held: dict[str, _values.Held] = {}
        written: set[int] = set()
        for name in sorted(saved, key=lambda name: name not in objects):
            try:
                value = _values.put_back(self._held.get(name), saved[name], written)
            except (RuntimeError, ValueError, KeyError) as error:
                raise mismatch(f'"{name}" does not fit ({str(error).strip()})') from error
            setattr(self, name, value)
            held[name] = _values.hold(value)
        self._held = held
        return int(header["workers"])

    def _salvage(self) -> None:
        if self._group._caller.comes_free():
            self._group._do(c.py_state_salvage, self._handle)


def _ask_to_stop(state: State, *_: object) -> None:
    _default_sigterm()
    c.py_state_ask_stop(state._handle)


def _default_sigterm() -> None:
    if getattr(signal.getsignal(signal.SIGTERM), "func", None) is _ask_to_stop:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


# A pool ends its processes by that signal.
os.register_at_fork(after_in_child=_default_sigterm)


@contextlib.contextmanager
def _stopping_on_sigterm(state: State) -> Iterator[None]:
    """torchrun sends it to the survivors of a loss, which need a moment to save their commit."""
    is_main = threading.current_thread() is threading.main_thread()
    handles = is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    if handles:
        signal.signal(signal.SIGTERM, functools.partial(_ask_to_stop, state))
    try:
        yield
    finally:
        if handles:
            _default_sigterm()


def _take_turn(state: State, body: Callable[[], T]) -> T:
    leave = functools.partial(state._group._do, c.py_state_leave, state._handle)
    try:
        state.sync()
        result = body()
        state._settle()
    except (RestartError, Stopped) as failure:
        with contextlib.suppress(type(failure)):
            leave(status_of(type(failure)))
        raise
    except WorkerLostError:
        raise
    except BaseException:
        state._salvage()
        raise
    leave(0)
    return result


def run(body: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Makes a training function elastic. Its first argument is a `State`, from which it trains on.

    The state is synced before each call. When a worker is lost, the survivors go back to the latest
    commit and the function is called again. Where they cannot go on, they save that commit and
    raise `RestartError`. On SIGTERM, the next commit is saved and raises `Stopped`.
    """

    @functools.wraps(body)
    def elastic(state: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not isinstance(state, State):
            raise TypeError(f"the first argument must be a State, not {type(state).__name__}")
        with _stopping_on_sigterm(state):
            while True:
                try:
                    return _take_turn(state, lambda: body(state, *args, **kwargs))
                except WorkerLostError:
                    if state._group._generation >= 0:
                        raise

    return elastic
