"""Collectives on Python objects, which travel pickled between the workers, and on models."""

import pickle
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from covey import _codec
from covey._arrays import Array
from covey._errors import ArgumentError
from covey.horovod import _calls, _engine
from covey.horovod._calls import Address
from covey.horovod._matching import Form, Notice
from covey.horovod._process_sets import ProcessSet, global_process_set, world
from covey.horovod._work import Call
from covey.torch._gradients import is_sharded

T = TypeVar("T")
_BYTES = (Form(torch.uint8, (-1,)),)


def _pickled(obj: object) -> Array:
    return np.frombuffer(bytearray(pickle.dumps(obj, pickle.HIGHEST_PROTOCOL)), np.uint8)


def _broadcast_bytes(to: Address, root_rank: int, make: Callable[[], Array]) -> Array | None:
    """Only the root calls `make`, and it gets None."""
    kind, root = "broadcast_object", _calls.read_root(root_rank, to.process_set)
    with _calls.telling_others(to, kind):
        data = make() if world.rank == root_rank else np.empty(0, np.uint8)
    call = Call(
        Notice(to.key(kind), kind, root, _BYTES, len(data)), [torch.from_numpy(data)], "view"
    )
    to.start(call).wait()
    return None if world.rank == root_rank else call.results[0].numpy()


def broadcast_object(
    obj: T,
    root_rank: int = 0,
    name: str | None = None,
    process_set: ProcessSet = global_process_set,
) -> T:
    data = _broadcast_bytes(Address(process_set, name), root_rank, lambda: _pickled(obj))
    return obj if data is None else pickle.loads(data.data)


def allgather_object(obj: T, name: str | None = None) -> list[T]:
    to = Address(global_process_set, name)
    with _calls.telling_others(to, "allgather_object"):
        data = torch.from_numpy(_pickled(obj))
    notice = Notice(to.key("allgather_object"), "allgather", "objects", _BYTES, [len(data)])
    call = to.start(Call(notice, [data])).wait()
    parts = call.results[0].split([size for (size,) in call.owns])
    return [pickle.loads(part.numpy().data) for part in parts]


def broadcast_parameters(
    params: Mapping[str, Any] | Iterable[tuple[str, Tensor] | Tensor], root_rank: int
) -> None:
    """Takes a `state_dict`, `named_parameters` or `parameters`."""
    if isinstance(params, Tensor | str) or not isinstance(params, Iterable):
        raise ArgumentError(f"params must be a dict or a list, not {type(params).__name__}")
    items = params.items() if isinstance(params, Mapping) else params
    named = [item if isinstance(item, tuple) else ("", item) for item in items]
    calls = [
        _calls.broadcast_call(Address(global_process_set, str(name)), tensor, root_rank, "in place")
        for name, tensor in named
        if isinstance(tensor, Tensor) and not is_sharded(tensor)
    ]
    for pending in _engine.current().submit(global_process_set, calls):
        pending.wait()


def _encoded(optimizer: torch.optim.Optimizer) -> Array:
    encoding = _codec.Encoding({"optimizer": optimizer.state_dict()})
    data = np.empty(encoding.size, np.uint8)
    encoding.write(data)
    return data


def broadcast_optimizer_state(
    optimizer: torch.optim.Optimizer, root_rank: int, model: torch.nn.Module | None = None
) -> None:
    """Its state and its options, such as the learning rate. It has no need of `model`."""
    data = _broadcast_bytes(Address(global_process_set), root_rank, lambda: _encoded(optimizer))
    if data is not None:
        optimizer.load_state_dict(_codec.decode(data, f"worker {root_rank}")[0]["optimizer"])
