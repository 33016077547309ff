"""Collectives on Python objects, which travel pickled between the workers, and on models."""

import pickle
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from covey import _codec
from covey._arrays import Array, integer
from covey._group import init
from covey._native import c
from covey.horovod import _ops
from covey.torch._gradients import is_sharded

T = TypeVar("T")


def _broadcast_bytes(data: Array | None, root: int) -> Array:
    group = init()
    size = _ops.match("broadcast of an object", root, count=0 if data is None else len(data))[root]
    data = np.empty(size, np.uint8) if data is None else data
    group._do(c.group_broadcast, group._handle, root, len(data), data)
    return data


def _root(root_rank: int) -> int:
    return integer("root_rank", root_rank, 0, init().workers - 1)


def broadcast_object(obj: T, root_rank: int = 0, name: str | None = None) -> T:
    root = _root(root_rank)
    if init().rank == root:
        _broadcast_bytes(np.frombuffer(pickle.dumps(obj), np.uint8), root)
        return obj
    received: T = pickle.loads(_broadcast_bytes(None, root).data)
    return received


def allgather_object(obj: T, name: str | None = None) -> list[T]:
    mine = np.frombuffer(pickle.dumps(obj), np.uint8)
    sizes = _ops.match("allgather of an object", count=len(mine))
    parts = np.split(init()._allgather_rows(mine, sizes), sizes.cumsum()[:-1])
    return [pickle.loads(part.data) for part in parts]


def broadcast_parameters(
    params: Mapping[str, Any] | Iterable[tuple[str, Tensor] | Tensor], root_rank: int
) -> None:
    """Takes a `state_dict`, `named_parameters` or `parameters`."""
    items = sorted(params.items()) if isinstance(params, Mapping) else params
    for item in items:
        tensor = item[1] if isinstance(item, tuple) else item
        if isinstance(tensor, Tensor) and not is_sharded(tensor):
            _ops.broadcast_(tensor, root_rank)


def broadcast_optimizer_state(
    optimizer: torch.optim.Optimizer, root_rank: int, model: torch.nn.Module | None = None
) -> None:
    root = _root(root_rank)
    if init().rank != root:
        saved = _codec.decode(_broadcast_bytes(None, root), f"worker {root}")[0]
        optimizer.load_state_dict(saved["optimizer"])
        return
    encoding = _codec.Encoding({"optimizer": optimizer.state_dict()})
    data = np.empty(encoding.size, np.uint8)
    encoding.write(data)
    _broadcast_bytes(data, root)
