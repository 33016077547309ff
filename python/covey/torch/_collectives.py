"""Collectives on tensors of any type and device. The caller has made sure that the workers match.

A tensor on an accelerator stays there and goes through torch.distributed, if the group runs on
that. All others go through the group, from main memory.
"""

from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from covey._arrays import Array
from covey._group import OPS, Group
from covey._native import DTYPES, c

_TORCH_OPS = {"sum": "SUM", "min": "MIN", "max": "MAX", "prod": "PRODUCT"}
_FOLDS: dict[str, Any] = {
    "sum": torch.sum,
    "min": torch.amin,
    "max": torch.amax,
    "prod": torch.prod,
}


def is_on_device(group: Group, tensor: Tensor) -> bool:
    return group._has_torch and tensor.device.type != "cpu"


def check_dense(name: str, tensor: Any) -> Tensor:
    if not isinstance(tensor, Tensor) or tensor.layout != torch.strided or tensor.is_meta:
        found = tensor.layout if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"{name} must be a dense tensor with data, not {found}")
    return tensor


def packed(tensor: Tensor) -> Tensor:
    """The tensor with contiguous values, and with no lazy conjugation or negation."""
    return tensor.detach().resolve_conj().resolve_neg().contiguous()


def bytes_of(tensor: Tensor) -> Array:
    """The memory of a packed tensor on the CPU."""
    flat = tensor.as_strided([tensor.numel()], [1])
    return flat.view(torch.uint8).numpy() if flat.numel() else np.empty(0, np.uint8)


def _allreduce_in_python(group: Group, flat: Tensor, op: str) -> Tensor:
    """For the types and operations that C lacks. Each worker folds one share in a wide type, and
    the values travel in their own."""
    share = -(-len(flat) // group.workers)
    mine = torch.cat([flat, flat.new_zeros(share * group.workers - len(flat))])
    theirs = torch.empty(group.workers, share, dtype=flat.dtype, device="cpu")
    sizes = np.full(group.workers, share * flat.itemsize, np.uint64)
    group._do(c.group_alltoall, group._handle, mine, sizes, sizes, theirs)
    is_narrow = flat.is_floating_point() and flat.itemsize < 4
    folded = _FOLDS[op](theirs.float() if is_narrow else theirs, 0).to(flat.dtype)
    group._do(c.group_allgather, group._handle, folded, folded.nbytes, mine)
    return mine[: len(flat)]


def allreduce(group: Group, tensor: Tensor, op: str = "sum") -> Tensor:
    """May overwrite `tensor`, which is packed."""
    if group.workers == 1 or tensor.numel() == 0:
        return tensor
    if is_on_device(group, tensor):
        dist.all_reduce(tensor, getattr(dist.ReduceOp, _TORCH_OPS[op]))
        return tensor
    flat = tensor.cpu().view(-1)
    if op in OPS and str(flat.dtype).removeprefix("torch.") in DTYPES:
        group._allreduce(flat.numpy(), op)
    else:
        flat = _allreduce_in_python(group, flat, op)
    return flat.view(tensor.shape).to(tensor.device)


def broadcast(group: Group, tensor: Tensor, root: int) -> Tensor:
    """May overwrite `tensor`, which is packed."""
    if is_on_device(group, tensor):
        dist.broadcast(tensor, root)
        return tensor
    host = tensor.cpu()
    group._do(c.group_broadcast, group._handle, root, host.nbytes, host)
    return host.to(tensor.device)


def allgather(group: Group, tensor: Tensor, counts: Array) -> Tensor:
    """Worker w has counts[w] rows."""
    on_device = is_on_device(group, tensor)
    device = tensor.device if on_device else "cpu"
    mine = torch.zeros(counts.max(), *tensor.shape[1:], dtype=tensor.dtype, device=device)
    mine[: len(tensor)] = tensor.detach()
    gathered = mine.new_empty(group.workers, *mine.shape)
    if on_device:
        dist.all_gather(list(gathered), mine)
    else:
        group._do(c.group_allgather, group._handle, mine, mine.nbytes, gathered)
    parts = [rows[:count] for rows, count in zip(gathered, counts, strict=True)]
    return torch.cat(parts).to(tensor.device)
