"""A state of named values."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, SupportsFloat

import numpy as np

from covey import _codec, _models, _state, _values
from covey._arrays import Array
from covey._errors import ArgumentError, MismatchError
from covey.horovod.elastic._base import State
from covey.horovod.elastic._packing import is_plain, put_back

# Under this name, which no program's attribute has, a commit holds the ordinary objects.
_PACKED = "ordinary objects"
# A value may hide these methods, which the state calls through its class or not at all.
_FREE_NAMES = {"checkpoint", "progress", "save", "reset", "on_reset", "on_hosts_updated"}


class _Saved(NamedTuple):
    """Values in this worker's memory alone."""

    data: Array
    held: dict[str, _values.Held]
    ordinary: dict[str, Any]


class ObjectState(State):
    """Tracks the keyword arguments, as attributes. They may be what a `covey.State` takes, or other
    objects that can be pickled. Checkpoints go to the launcher's folder, or to that which
    COVEY_RUN_FOLDER names."""

    def __init__(
        self,
        bcast_object: Callable[..., Any] | None = None,
        get_rank: Callable[[], int] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(bcast_object, get_rank)
        for name, value in kwargs.items():
            if name in vars(self) or (hasattr(ObjectState, name) and name not in _FREE_NAMES):
                raise ArgumentError(f'a state cannot hold a value named "{name}"')
            _models.refuse_sharded(name, value)
        vars(self).update(kwargs)
        self._tracked = list(kwargs)
        self._ordinary: dict[str, Any] = {}  # those that are packed, as of the latest commit
        self._saves: list[_Saved] = []  # what is newer than that commit
        self._is_loading = False
        # A lazy model has nothing to save yet, and the first sync reports any other fault.
        with contextlib.suppress(TypeError):
            self._saves = [self._copy()]

    def save(self) -> None:
        self._saves, self._wants_commit = [self._copy()], True

    def restore(self) -> None:
        """Puts this worker's values back as they were at the latest commit, sync or save."""
        _state.State.restore(self)
        for data, held, ordinary in self._saves:
            saved, written = _codec.decode_borrowing(data, "the state")[0], set[int]()
            with self._loading():
                for name in sorted(saved, key=lambda name: not _models.is_module(held[name].value)):
                    setattr(self, name, _values.put_back(held[name], saved[name], written))
                if _PACKED in saved:
                    self._unpack(ordinary)

    def sync(self) -> None:
        """Collective: gives every worker the newest checkpoint's values the first time, the latest
        commit's after a loss, and else worker 0's present ones."""
        self._sync_values()

    def _sync_values(self) -> None:
        super()._sync_values()
        if not self._saves_itself():
            self._saves = []

    def _commit_values(self, loss: SupportsFloat | None) -> None:
        if not self._saves_itself():
            self._saves = []
        super()._commit_values(loss)

    def _kept_names(self) -> list[str]:
        return [name for name in super()._kept_names() if name not in self._tracked]

    def _direct_names(self) -> list[str]:
        """Those that Covey's state holds as they are."""
        packed = vars(self).get(_PACKED, {})
        names = [name for name in self._tracked if name not in packed]
        return [*names, *self._packer.inner, *([_PACKED] if packed else [])]

    def _names(self) -> list[str]:
        return [*self._direct_names(), *super()._names()]

    def _is_ordinary(self, name: str) -> bool:
        """Covey's state loads an object only into one that the program has had from the start."""
        value = getattr(self, name)
        if name in self._ordinary or not _values.is_object(value):
            return name in self._ordinary or not is_plain(name, value)
        if self._is_synced:
            return name not in self._held_objects()
        return not (hasattr(value, "state_dict") or is_plain(name, value))

    def _stateful(self, names: list[str]) -> dict[str, Any]:
        values = {name: vars(self).get(name) for name in self._tracked if name not in names}
        return {name: value for name, value in values.items() if hasattr(value, "state_dict")}

    def _pack(self) -> dict[str, Any]:
        """Returns the ordinary objects."""
        ordinary = {name: getattr(self, name) for name in self._tracked if self._is_ordinary(name)}
        held = self._stateful(list(ordinary))
        packed = {name: self._packer.pack(name, one, held) for name, one in ordinary.items()}
        vars(self).update({_PACKED: packed, **self._packer.inner})
        return ordinary

    def _unpack(self, olds: dict[str, Any]) -> dict[str, Any]:
        packed = vars(self).get(_PACKED, {})
        held = self._stateful(list(packed))
        for name, one in packed.items():
            setattr(self, name, put_back(olds.get(name), self._packer.unpack(name, one, held)))
        return {name: getattr(self, name) for name in packed}

    def _copy(self, names: list[str] | None = None) -> _Saved:
        ordinary = {} if names else self._pack()
        values = {name: getattr(self, name) for name in names or self._direct_names()}
        encoding = _codec.Encoding({name: _values.contents_of(one) for name, one in values.items()})
        data = np.empty(encoding.size, np.uint8)
        encoding.write(data)
        return _Saved(data, {name: _values.hold(one) for name, one in values.items()}, ordinary)

    def _contents(self) -> dict[str, Any]:
        self._ordinary = self._pack()
        return super()._contents()

    @contextlib.contextmanager
    def _loading(self) -> Iterator[None]:
        self._is_loading = True
        try:
            yield
        finally:
            self._is_loading = False

    def _load(self) -> dict[str, Any]:
        # The commit decides which values are packed, so all that it lacks are deleted.
        vars(self).pop(_PACKED, None)
        vars(self).update({name: None for name in self._tracked if name not in vars(self)})
        with self._loading():
            header = super()._load()
            self._ordinary = self._unpack(self._ordinary)
        for name in self._tracked:
            if name not in vars(self):
                raise MismatchError(
                    f'{self._folder or "the state"} belongs to another run: it has no "{name}"; go '
                    "back to that, or use a new folder"
                )
        return header
