"""What a state saves of each kind of value, and how it puts that back."""

import dataclasses
import types
from argparse import Namespace
from collections import deque
from typing import Any

import numpy as np

from covey._codec import is_tensor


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
    if _is_stateful(value):
        return value.state_dict()
    return vars(value) if _is_record(value) else value


def _fits(held: Any, saved: Any) -> bool:
    return bool(held.shape == saved.shape and held.dtype == saved.dtype)


def put_back(held: Any, saved: Any) -> Any:
    """Writes into `held` where that can be done, since the program may know it by other names."""
    if _is_stateful(held):
        held.load_state_dict(saved)
        # Gradients of a step that was cut short must not add to the next.
        if hasattr(held, "zero_grad"):
            held.zero_grad()
        for _, part in parts_of(held):
            getattr(part, "_roll_back", int)()
    elif _is_record(held):
        put_back(vars(held), dict(saved))
    elif is_tensor(held) and is_tensor(saved):
        if held.is_sparse or saved.is_sparse or not (_fits(held, saved) and held.is_contiguous()):
            return saved
        held.detach().copy_(saved)
    elif not isinstance(held, type(saved)):
        return saved
    elif isinstance(held, np.ndarray) and held.flags.writeable and _fits(held, saved):
        held[...] = saved
    elif isinstance(held, list | deque):
        held.clear()
        held.extend(saved)
    elif isinstance(held, dict | set):
        held.clear()
        held.update(saved)
    else:
        return saved
    return held
