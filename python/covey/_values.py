"""What a state saves of each kind of value, and how it puts that back."""

import dataclasses
import sys
import types
from argparse import Namespace
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from covey import _models
from covey._codec import Borrowed, is_a, is_tensor, owned
from covey._models import place_of


def _is_stateful(value: Any) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "load_state_dict")


def _is_record(value: Any) -> bool:
    if isinstance(value, type) or not hasattr(value, "__dict__"):
        return False
    return isinstance(value, types.SimpleNamespace | Namespace) or dataclasses.is_dataclass(value)


def is_object(value: Any) -> bool:
    """Whether the value is saved by its contents, and so cannot be made anew from them."""
    return _is_stateful(value) or _is_record(value)


def parts_of(value: Any) -> list[tuple[str, Any]]:
    """The value, and a module's submodules."""
    return list(value.named_modules()) if hasattr(value, "named_modules") else [("", value)]


def contents_of(value: Any) -> Any:
    if _models.is_module(value):
        return _models.plain_state_dict(value)
    if _is_stateful(value):
        return value.state_dict()
    return vars(value) if _is_record(value) else value


def _fits(held: Any, saved: Any) -> bool:
    return bool(held.shape == saved.shape and held.dtype == saved.dtype)


class Held(NamedTuple):
    """The objects that made up a value at a commit, with the inner ones by key or index."""

    value: Any
    parts: dict[Any, "Held"]
    modes: tuple[tuple[Any, bool], ...] = ()  # whether each of a model's modules was training


_NOTHING = Held(None, {})


def hold(value: Any) -> Held:
    """Call it only for a value that has been encoded, which rules out cycles."""
    if _models.is_module(value):
        return Held(value, {}, tuple((part, part.training) for part in value.modules()))
    inner = vars(value) if _is_record(value) else value
    if _is_stateful(value) or not isinstance(inner, dict | list | tuple | deque):
        return Held(value, {})
    items = inner.items() if isinstance(inner, dict) else enumerate(inner)
    return Held(value, {key: hold(part) for key, part in items if not np.isscalar(part)})


def _load_object(held: Any, saved: Any, written: set[int]) -> None:
    if _models.is_module(held):
        _models.load_module(held, saved)
    elif _models.is_optimizer(held):
        _models.load_optimizer(held, saved, written)
    else:
        held.load_state_dict(owned(saved))
    # A scaler sets itself up when it first scales a loss, which a worker without slices does not.
    if is_a(held, "GradScaler") and held.is_enabled():
        held.scale(sys.modules["torch"].ones((), device=held._device))
    if hasattr(held, "named_modules"):
        written.update(map(place_of, [*held.parameters(), *held.buffers()]))
    # Gradients of a step that was cut short must not add to the next.
    if hasattr(held, "zero_grad"):
        held.zero_grad()
    for _, part in parts_of(held):
        getattr(part, "_roll_back", int)()


def _refill_array(held: Any, saved: Borrowed) -> Any:
    view = saved.view
    if is_tensor(held) and is_tensor(view):
        if held.is_sparse or not (_fits(held, view) and held.is_contiguous()):
            return saved.copy(held)
        held.detach().copy_(view)
        held.grad = None
        return held
    are_arrays = isinstance(held, np.ndarray) and isinstance(view, np.ndarray)
    if not (are_arrays and held.flags.writeable and _fits(held, view)):
        return saved.copy()
    held[...] = view
    return held


def _refill(held: Any, saved: Any) -> Any:
    if not isinstance(held, type(saved)):
        return saved
    if isinstance(held, list | deque):
        held.clear()
        held.extend(saved)
    elif isinstance(held, dict | set):
        held.clear()
        held.update(saved)
    else:
        return saved
    return held


def put_back(held: Held | None, saved: Any, written: set[int]) -> Any:
    """Restores a value in place where it can, since the program may hold other references to it.
    `written` has the addresses that are already restored, so modules must come first. The result
    refers to none of the commit's memory."""
    value, parts, modes = held or _NOTHING
    if _is_stateful(value):
        _load_object(value, saved, written)
        # A worker may have been lost in the middle of a validation.
        for part, was_training in modes:
            part.training = was_training
        return value
    if place_of(value) in written and not _is_record(value):
        saved = owned(saved, value)
        are_alike = is_tensor(value) and is_tensor(saved) and _fits(value, saved)
        # A parameter keeps its identity. A view of one is not written, since that would change the
        # parameter.
        is_itself = are_alike and value.requires_grad and value.equal(saved.to(value.device))
        return value if is_itself else saved
    written.add(place_of(value))
    if isinstance(saved, Borrowed):
        return _refill_array(value, saved)
    if parts and isinstance(saved, dict):
        for key, item in saved.items():
            saved[key] = put_back(parts[key], item, written) if key in parts else owned(item)
    elif parts and isinstance(saved, list | tuple | deque):
        items = [put_back(parts.get(i), item, written) for i, item in enumerate(saved)]
        saved = tuple(items) if isinstance(saved, tuple) else _refill(saved, type(saved)(items))
    else:
        saved = owned(saved)
    if _is_record(value):
        _refill(vars(value), dict(saved))
        return value
    return _refill(value, saved)
