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
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, SupportsFloat, TypeVar

from covey import _codec, _differences, _models, _structs, _values
from covey._arrays import INT32_MAX, Array, c_text, integer, view
from covey._caller import Handle
from covey._errors import (
    ArgumentError,
    CoveyError,
    MismatchError,
    RestartError,
    Stopped,
    UnsupportedError,
    WorkerLostError,
    status_of,
)
from covey._generators import Generators
from covey._group import Group, init
from covey._in_place import InPlace, TensorVersions
from covey._late import LateCommits, Momentum, copy_unshared
from covey._native import c
from covey._pending import PendingCommits
from covey._sampler import Epochs

T = TypeVar("T")
S = TypeVar("S", bound="State")
P = ParamSpec("P")

# For the launcher's word of a loss, which a call of PyTorch's may notice first.
_NEWS_SECONDS = 2
_MOMENTUM = "outer momentum"
_numbers = itertools.count(1)
_states: weakref.WeakSet["State"] = weakref.WeakSet()


def _torchruns_folder() -> Path | None:
    """A folder that torchrun keeps through a node's restarts. It is found from the error file,
    which lies in its attempt_N/LOCAL_RANK."""
    error_file = Path(os.environ.get("TORCHELASTIC_ERROR_FILE", ""))
    is_there = error_file.parent.parent.name.startswith("attempt_")
    return error_file.parents[2] / "covey" if is_there else None


def _may_restart() -> bool:
    return os.environ.get("TORCHELASTIC_MAX_RESTARTS", "0") != "0"


def _numbered(folder: str | Path | None) -> Path | None:
    """Gives each further state of a program its own folder, so that it does not resume from the
    first's."""
    number = next(_numbers)
    return None if folder is None else Path(folder, f"state-{number}" if number > 1 else "")


def default_folder() -> Path | None:
    torchruns = _torchruns_folder() if _may_restart() else None
    return _numbered(os.environ.get("COVEY_RUN_FOLDER", torchruns))


def has_begun(folder: str | os.PathLike[str] | None) -> bool:
    """Whether other processes have trained in this run. It may be asked before there is a state."""
    folder = folder or os.environ.get("COVEY_RUN_FOLDER") or _torchruns_folder()
    if folder is None or not (path := Path(folder, "events.jsonl")).exists():
        return False
    with path.open("rb") as events:
        return any(b'"start"' in line or b'"recover"' in line for line in events)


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


class _Staged(NamedTuple):
    """A commit that the workers have yet to agree on."""

    number: int
    held: dict[str, _values.Held]
    mark: TensorVersions | None


class State:
    """A run's progress: the keyword arguments, as attributes, and plain values set later.

    A value is anything with `state_dict` and `load_state_dict`, such as a model, an optimiser, a
    scheduler or a sampler; or numbers, text, arrays and tensors, alone or in built-in containers,
    a dataclass or a namespace. Every worker should hold the same values. If they differ, worker 0's
    win, with a warning. Each worker's global random generators are saved too.

    Checkpoints go to `folder` in the background, every `checkpoint_seconds`, or else every
    `checkpoint_every` commits. The folder is the launcher's by default, and without a launcher
    there is none. With fewer survivors than `min_workers`, the launcher restarts the run.

    With `keep_copy=False`, a commit does not copy the parameters and the optimisers' state. Each
    step must then be `Averager.average()`, the optimiser's step and a commit, with no collective
    call between them.
    """

    def __init__(
        self,
        *,
        folder: str | os.PathLike[str] | None = None,
        checkpoint_every: int = 0,
        checkpoint_seconds: float = 30,
        min_workers: int = 1,
        keep_copy: bool = True,
        **values: Any,
    ) -> None:
        self._group = init()
        self._group._must_repeat = True
        torchruns = _torchruns_folder() if "COVEY_RUN_FOLDER" not in os.environ else None
        has_own_folder = folder is None and torchruns is not None
        if folder is None:
            folder = _numbered(torchruns) if has_own_folder else default_folder()
        # Without restarts, torchrun starts the workers again only when a node joins, after SIGTERM.
        if has_own_folder and not _may_restart() and checkpoint_seconds >= 0:
            checkpoint_seconds = math.inf
        self._folder = folder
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
        self._pending = PendingCommits(group)
        self._handle.needs.append(self._pending)
        group._do(c.py_state_set_source, self._handle, self._pending.fill, self._pending.let_go)
        if has_own_folder:
            group._do(c.py_state_set_own_folder, self._handle)
        self._generators = Generators(group)
        self._differences = _differences.Watch(group)
        self._in_place = None if keep_copy else InPlace(group, self._generators)
        self._late = LateCommits()
        self._is_synced = self._is_in_run = False
        self._given: list[str] = []
        self._held: dict[str, _values.Held] = {}  # at the latest commit
        self._joined: list[Any] = []
        self._hold(values)
        if self._in_place:
            weakref.finalize(self, self._in_place.stop)
        _states.add(self)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...

    def commit(self, loss: SupportsFloat | None = None) -> None:
        """Collective: makes the present values the point to go back to, on all surviving workers or
        on none. It copies them, and sends only the random generators and an embedding's changed
        rows. `loss` is for the log. Raises `Stopped`, with the commit made, if the run was asked to
        stop.

        With an `Averager` that has `every`, it waits for nobody. One call in each period keeps the
        values, and they become the commit a period later, when the workers have shared those
        steps."""
        if not self._is_synced:
            raise ArgumentError(
                "a state must be synced, or be given to @covey.run, before a commit"
            )
        logged = math.nan if loss is None else float(getattr(loss, "detach", lambda: loss)())
        if self._group._local_steps:
            self._commit_late(logged)
            return
        is_decided = self._in_place is not None and self._in_place.has_moved_on()
        # Without a copy there is no going back, so the commit is made even in a failed group, and
        # the failure is raised afterwards.
        lost = (WorkerLostError, RestartError) if is_decided else ()
        with contextlib.suppress(*lost):
            self._settle()
            self._generators.gather()
        contents = self._contents()
        staged = self._stage(contents, is_decided)
        with contextlib.suppress(*lost):
            for message in self._differences.check(self._should_be_equal(contents)):
                self._group._do(c.py_state_warn, self._handle, message.encode(errors="replace"))
        commit = functools.partial(c.state_commit_steps, self._handle, self._late.take(), logged)
        self._group._do(self._commit_staged, staged, commit)

    def restore(self) -> None:
        """Puts this worker's values back as they were at the latest commit or sync. The random
        generators go on, so that a step which is tried again draws other numbers."""
        if not self._is_synced:
            return
        if self._in_place and self._in_place.has_moved_on():
            raise UnsupportedError(
                "the parameters have changed since the latest commit, and a state with "
                "keep_copy=False has no copy to restore; leave that keyword out"
            )
        self._group._do(c.py_state_require_blob, self._handle)
        self._group._do(c.state_rollback, self._handle)
        self._load()

    def sync(self) -> None:
        """Collective: gives every worker the same values. The first time, those are the newest
        checkpoint's, if there is one. After a `WorkerLostError` they are the latest commit's, in a
        group of the survivors. Otherwise they are worker 0's present ones, which it commits."""
        was_synced, has_failed = self._is_synced, self._group._generation < 0
        if not self._is_in_run:
            c.py_refuse_newcomers()
        if not was_synced:
            self._adopt(self._stage(self._contents()))
            if _models.binds_to_processes(self._group):
                c.py_fix_group(self._handle)
        elif not has_failed:
            self._settle()
            self.commit()
        self._group._do(c.py_state_enter, self._handle)
        is_newcomer = not was_synced and c.py_state_is_from_peer(self._handle)
        self._generators.gather_anew()
        header = self._load()
        workers = int(header["workers"])
        if was_synced:
            self._generators.rewind()
        else:
            self._generators.resume(header["generators"], workers, is_newcomer)
        self._differences.start_over()
        self._is_synced = True
        if (was_synced and has_failed) or is_newcomer or workers != self._group.workers:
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
            _models.refuse_sharded(name, value)
            setattr(self, name, value)
            self._given.append(name)

    def _join_tables(self) -> None:
        """Adds the embeddings, whose rows are in C, to the C state."""
        for name in self._names():
            for path, part in _values.parts_of(getattr(self, name)):
                if not hasattr(part, "_join_state") or part in self._joined:
                    continue
                if self._in_place:
                    raise UnsupportedError(
                        f'"{name}" has an embedding whose step is collective, which a state with '
                        "keep_copy=False cannot commit; leave that keyword out"
                    )
                part._join_state(self._handle, f"{name}.{path}".rstrip("."))
                self._joined.append(part)

    def _on_new_group(self) -> None:
        pass

    def _names(self) -> list[str]:
        return [name for name in vars(self) if not name.startswith("_")]

    def _settle(self) -> None:
        self._group._settle()

    def _finish(self) -> None:
        """Ends a training function, whose last commit may not have been made yet."""
        self._settle()
        if self._late.take_back_last_call():
            self.commit()

    def _should_be_equal(self, contents: dict[str, Any]) -> dict[str, Any]:
        """With local steps, each worker's optimiser is its own."""
        if _MOMENTUM not in contents:
            return contents
        own = [name for name in self._names() if _models.is_optimizer(getattr(self, name))]
        return {name: value for name, value in contents.items() if name not in own}

    def _commit_late(self, loss: float) -> None:
        local_steps = self._group._local_steps
        if self._in_place or self._joined:
            raise UnsupportedError(
                "a state with keep_copy=False, or with one of Covey's embeddings, cannot go back "
                "as far as an Averager with every= needs; leave one of the two out"
            )
        if not self._late.is_due(local_steps):
            return
        local_steps.receive()
        encoding, held, epoch = self._encode(self._contents(), None)
        copy_unshared(encoding, held, local_steps.shared_tensors())
        steps = self._late.take(0)

        def commit(has_requests: bool) -> None:
            encoding.set_generators(self._generators.of_all)
            staged = self._plan(encoding, held, epoch, None)
            call = c.state_commit_steps if has_requests else c.py_state_commit_alone
            self._group._do(self._commit_staged, staged, lambda: call(self._handle, steps, loss))

        has_requests = self._group._do(c.py_state_has_requests, self._handle)
        local_steps.send(has_requests, self._generators.gather_later(), commit)

    def _held_objects(self) -> list[str]:
        return [name for name, held in self._held.items() if _values.is_object(held.value)]

    def _contents(self) -> dict[str, Any]:
        held = {name: getattr(self, name) for name in self._names()}
        objects = [name for name, value in held.items() if _values.is_object(value)]
        for name in sorted(set(objects) ^ set(self._held_objects())) if self._is_synced else []:
            raise ArgumentError(
                f'the object "{name}" came or went after the first sync, so a restarted program '
                "could not load it; give it to the state at the start, or hold its values in a dict"
            )
        self._join_tables()
        contents = {name: _values.contents_of(value) for name, value in held.items()}
        momentum = self._group._outer_momentum
        return contents | ({_MOMENTUM: momentum.values} if momentum and self._is_synced else {})

    def _stage(self, contents: dict[str, Any], is_decided: bool = False) -> _Staged:
        """Does all that can fail before the workers agree. The values are copied after that."""
        generators = self._generators.of_all if self._is_synced else None
        encoding, held, epoch = self._encode(contents, generators)
        values = [one.value for one in held.values()]
        mark = self._in_place.mark(values, encoding) if self._in_place else None
        return self._plan(encoding, held, epoch, mark, is_decided)

    def _encode(
        self, contents: dict[str, Any], generators: dict[str, Array] | None
    ) -> tuple[_codec.Encoding, dict[str, _values.Held], int]:
        """Also returns the objects that make up the values, and the epoch for the log."""
        held = {name: getattr(self, name) for name in contents if name != _MOMENTUM}
        encoding = _codec.Encoding(
            contents,
            generators,
            objects=[name for name, value in held.items() if _values.is_object(value)],
            workers=self._group.workers,
        )
        epoch = next(
            (value._epoch_in_use for value in held.values() if isinstance(value, Epochs)), 0
        )
        return encoding, {name: _values.hold(value) for name, value in held.items()}, epoch

    def _plan(
        self,
        encoding: _codec.Encoding,
        held: dict[str, _values.Held],
        epoch: int,
        mark: TensorVersions | None,
        is_decided: bool = False,
    ) -> _Staged:
        encoding.wait_for_gpus()
        number = self._pending.add(encoding, mark)
        plan = (epoch, number, encoding.size, mark is not None, is_decided)
        self._group._do(c.py_state_plan, self._handle, *plan)
        return _Staged(number, held, mark)

    def _commit_staged(self, staged: _Staged, commit: Callable[[], None]) -> None:
        """On the group's thread, where no signal can come between the commit and its record."""
        step = c.state_step(self._handle)
        try:
            commit()
        finally:
            if c.state_step(self._handle) != step:
                self._adopt(staged)
                self._generators.keep()
            if staged.mark is None:
                self._pending.forget()

    def _adopt(self, staged: _Staged) -> None:
        self._held = staged.held
        self._pending.keep_only(staged.number)
        if self._in_place and staged.mark:
            self._in_place.start_step(staged.mark)

    def _load(self) -> dict[str, Any]:
        """Sets the values to the latest commit's, and returns the rest of its header."""
        size = ctypes.c_size_t()
        blob = view(self._group._do(c.py_state_blob, self._handle, size), size.value, "u1")
        place = os.fspath(self._folder or "the state")
        self._pending.forget()
        saved, header = _codec.decode_borrowing(blob, place)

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
        self._group._local_steps = None
        momentum = _codec.owned(saved.pop(_MOMENTUM, None))
        self._group._outer_momentum = None if momentum is None else Momentum(momentum)
        self._late = LateCommits()
        held: dict[str, _values.Held] = {}
        written: set[int] = set()
        modules = [name for name in objects if _models.is_module(self._held[name].value)]
        for name in sorted(saved, key=lambda name: (name not in modules, name not in objects)):
            try:
                value = _values.put_back(self._held.get(name), saved[name], written)
            except (RuntimeError, ValueError, KeyError) as error:
                _codec.check_memory(error, place)
                raise mismatch(f'"{name}" does not fit ({str(error).strip()})') from error
            setattr(self, name, value)
            held[name] = _values.hold(value)
        self._held = held
        if self._in_place:
            self._in_place.start_over(one.value for one in held.values())
        return header

    def _salvage(self) -> None:
        """Saves the latest commit. It avoids the group's thread, which may be waiting for a lost
        worker."""
        if not self._group._caller.is_in_own_process():
            return
        try:
            # A commit that a signal has left behind may still be made.
            is_free = self._group._caller.wait_until_idle()
            # An embedding's rows are saved by all workers together.
            if is_free and self._joined and self._group.workers == 1:
                with contextlib.suppress(CoveyError):
                    self.checkpoint()
        finally:
            c.py_state_salvage(self._handle)


def _ask_to_stop(state: State, *_: object) -> None:
    _default_sigterm()
    if not c.py_want_to_leave():
        c.py_state_ask_stop(state._handle)
    elif not state._is_synced:
        signal.raise_signal(signal.SIGTERM)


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
    is_watched = state._group._has_torch and c.py_rescue_begin(state._handle)
    try:
        yield
    finally:
        if is_watched:
            c.py_rescue_end()
        if handles:
            _default_sigterm()


@contextlib.contextmanager
def _noticing_losses(group: Group) -> Iterator[None]:
    """A call of torch.distributed's raises a plain RuntimeError when a worker is lost."""
    group._will_retry = True
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, CoveyError):
            group._notice_loss(_NEWS_SECONDS)
        raise
    finally:
        group._will_retry = False


def _take_turn(state: State, body: Callable[[], T]) -> T:
    leave = functools.partial(state._group._do, c.py_state_leave, state._handle)
    try:
        state.sync()
        with _noticing_losses(state._group):
            result = body()
        state._finish()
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


def _let_go(failure: BaseException | None) -> None:
    """Frees what the broken-off calls held, which a cycle may leave to the garbage collector. That
    would keep activations in memory, and it takes 5 seconds to end a DataLoader's processes."""
    while failure:
        traceback.clear_frames(failure.__traceback__)
        failure = failure.__context__


def run(body: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Makes a training function elastic. Its first argument is a `State`, from which it trains on.

    The state is synced before each call. When a worker is lost, the survivors go back to the latest
    commit and the function is called again. Where they cannot go on, they save that commit and
    raise `RestartError`. It is also called again when workers have joined or left.

    Under `covey run`, a worker that gets SIGTERM leaves at the next commit. Otherwise that commit
    is saved and raises `Stopped`.
    """

    @functools.wraps(body)
    def elastic(state: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not isinstance(state, State):
            raise TypeError(f"the first argument must be a State, not {type(state).__name__}")
        with _stopping_on_sigterm(state):
            while True:
                try:
                    state._is_in_run = True
                    return _take_turn(state, lambda: body(state, *args, **kwargs))
                except WorkerLostError as loss:
                    if state._group._generation >= 0:
                        raise
                    _let_go(loss)
                finally:
                    state._is_in_run = False
                    if state._in_place:
                        state._in_place.stop()

    return elastic
