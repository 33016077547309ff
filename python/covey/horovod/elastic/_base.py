"""Horovod's `State`, on top of Covey's, which commits, recovers and writes checkpoints."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Concatenate, ParamSpec, SupportsFloat, TypeVar

from covey import _state, _values
from covey._errors import UnsupportedError, WorkerLostError
from covey._native import c
from covey.horovod import _engine, _process_sets
from covey.horovod._errors import HorovodInternalError, HostsUpdatedInterrupt, LostError
from covey.horovod.elastic._packing import Packer, put_back

T = TypeVar("T")
S = TypeVar("S", bound=_state.State)
P = ParamSpec("P")

# Under this name, which no program's attribute has, a commit holds what the program saves itself.
_KEPT = "kept by the program"
_COMMIT = "commit or check_host_updates"


@contextlib.contextmanager
def _in_horovods_words() -> Iterator[None]:
    try:
        yield
    except WorkerLostError as error:
        if isinstance(error, LostError):
            raise
        raise LostError(*error.args) from error


def _entering(own_sync: Callable[[Any], None]) -> Callable[[Any], None]:
    """A subclass's `sync` expects a group that has recovered."""

    @functools.wraps(own_sync)
    def sync(state: "State") -> None:
        if state._is_syncing:
            return own_sync(state)
        state._is_syncing = True
        try:
            with _in_horovods_words():
                state._sync_around(own_sync)
        finally:
            state._is_syncing = False
        if state._is_reset_due:
            type(state).on_reset(state)
            state._is_reset_due = False

    vars(sync)["is_entering"] = True
    return sync


class State(_state.State):
    """A subclass defines `save`, `restore` and `sync`. Its public attributes also go into the
    checkpoints, from which a run that has lost all its workers resumes."""

    def __init__(
        self,
        bcast_object: Callable[..., Any] | None = None,
        get_rank: Callable[[], int] | None = None,
    ) -> None:
        if _process_sets.world.chosen:
            raise UnsupportedError("an elastic state needs all workers, so call init with no comm")
        super().__init__()
        self._bcast_object, self._rank = bcast_object, get_rank
        self._reset_callbacks: list[Callable[[], object]] = []
        self._is_syncing = self._is_reset_due = self._has_host_news = False
        self._wants_commit = False  # since `save` has been called
        self._packer = Packer()
        self._left_out: set[str] = set()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not hasattr(cls.sync, "is_entering"):
            cls.sync = _entering(cls.sync)  # type: ignore[method-assign, assignment]

    def register_reset_callbacks(self, callbacks: Iterable[Callable[[], object]]) -> None:
        """They are called when the worker count may have changed, with the state restored."""
        self._reset_callbacks += callbacks

    def on_reset(self) -> None:
        type(self).reset(self)
        for callback in self._reset_callbacks:
            callback()

    def on_hosts_updated(self, timestamp: float, update_res: object) -> None:
        """Has the next commit or `check_host_updates` raise `HostsUpdatedInterrupt` everywhere."""
        self._has_host_news = True

    def commit(self, loss: SupportsFloat | None = None) -> None:
        """Collective: makes the present values the point to go back to."""
        if not self._is_synced:
            self.sync()
        self._meet(True, loss)

    def check_host_updates(self) -> None:
        """Collective: finds out now whether a worker is lost. It commits the present values if they
        have been saved, if the run is to stop, or if workers are waiting to join or to leave."""
        is_due = self._is_synced and (self._wants_commit or c.py_state_has_requests(self._handle))
        self._meet(is_due, None)

    def save(self) -> None:
        """Keeps the present values in this worker's memory, for `restore`."""
        raise NotImplementedError

    def restore(self) -> None:
        raise NotImplementedError

    def sync(self) -> None:
        """Collective: gives every worker the values of worker 0."""
        raise NotImplementedError

    def reset(self) -> None:
        """Called before the reset callbacks."""

    def _meet(self, is_due: bool, loss: SupportsFloat | None) -> None:
        has_news = self._has_host_news and not self._is_syncing
        dues, news = zip(*_engine.agree(_COMMIT, (is_due, has_news)), strict=True)
        if self._is_synced and any(dues + news):
            if self._saves_itself():
                type(self).save(self)
            self._wants_commit = False
            with _in_horovods_words():
                self._commit_values(loss)
        if any(news):
            self._has_host_news = False
            raise HostsUpdatedInterrupt(False)

    def _commit_values(self, loss: SupportsFloat | None) -> None:
        super().commit(loss)

    def _has_own(self, method: str) -> bool:
        return not getattr(type(self), method).__module__.startswith("covey.")

    def _saves_itself(self) -> bool:
        """If so, a recovery goes back to its own latest `save`, and not to Covey's commit."""
        return any(map(self._has_own, ["save", "restore", "sync"]))

    def _sync_values(self) -> None:
        super().sync()

    def _sync_around(self, own_sync: Callable[[Any], None]) -> None:
        is_first, has_failed = not self._is_synced, self._group._generation < 0
        if has_failed:
            _engine.abandon()
        if is_first or has_failed or not self._saves_itself():
            self._sync_values()
            self._packer.is_learning = False
            if is_first and c.state_step(self._handle) > 0:
                self._resume_kept()
            if self._saves_itself():
                type(self).save(self) if is_first else self.restore()
            _process_sets.adopt(_engine.agree("sync", _process_sets.table())[0])
        if self._saves_itself():
            own_sync(self)
            type(self).save(self)
        self._wants_commit = False

    def _on_new_group(self) -> None:
        self._is_reset_due = True

    def _kept_names(self) -> list[str]:
        """The attributes that the program's own code saves."""
        names = vars(self) if self._has_own("save") else []
        return [name for name in names if name.isidentifier() and not name.startswith("_")]

    def _names(self) -> list[str]:
        return [_KEPT] if _KEPT in vars(self) else []

    def _contents(self) -> dict[str, Any]:
        kept = {}
        for name in self._kept_names():
            value = getattr(self, name)
            try:
                contents = _values.contents_of(value) if hasattr(value, "state_dict") else value
                kept[name] = self._packer.pack(name, contents, None)
            except TypeError as error:
                if name not in self._left_out:
                    warnings.warn(f"{error}; so the checkpoints lack it", stacklevel=1)
                self._left_out.add(name)
        vars(self).pop(_KEPT, None)
        vars(self).update({_KEPT: kept} if kept else {})
        return super()._contents()

    def _load(self) -> dict[str, Any]:
        # Loading would write to the tensors that it was made from.
        self._held.pop(_KEPT, None)
        return super()._load()

    def _resume_kept(self) -> None:
        for name, packed in vars(self).get(_KEPT, {}).items():
            old, new = getattr(self, name, None), self._packer.unpack(name, packed, None)
            if old is not None and hasattr(old, "state_dict"):
                _values.put_back(_values.hold(old), new, set())
            else:
                setattr(self, name, put_back(old, new))


def run(body: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Makes a training function elastic, as `covey.run` does. Its first argument is a state.

    The function is also called again if all workers raise `HostsUpdatedInterrupt`, or, with the
    state restored, `HorovodInternalError`. Calls that do not fit together end it, since they would
    fail again.
    """

    @functools.wraps(body)
    def persistent(state: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        while True:
            try:
                result = body(state, *args, **kwargs)
            except (HostsUpdatedInterrupt, HorovodInternalError) as error:
                if type(error) is HorovodInternalError:
                    state.restore()
                elif isinstance(error, HorovodInternalError):
                    raise
            else:
                # The run's end occupies the group's thread, which calls in flight would need.
                _engine.agree("end of the training function")
                return result
            _engine.agree("reset")
            state._on_new_group()
            state.sync()

    return _state.run(persistent)
