"""Who owns each row of an array. Ids on the CPU go through C, and so do those on a GPU that the
CUDA plug-in serves. Any others go through PyTorch."""

from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from covey import _structs
from covey._arrays import INT32_MAX, checked, choice, integer
from covey._caller import Handle
from covey._errors import ArgumentError, RangeError
from covey._native import DTYPES, c
from covey.torch._collectives import check_dense, packed
from covey.torch._gpu_rows import find_gpu


def check_packed(name: str, tensor: Any) -> Tensor:
    """Most tensors are packed already, and asking costs less than packing."""
    dense = check_dense(name, tensor)
    is_lazy = dense.requires_grad or dense.is_conj() or dense.is_neg()
    return packed(dense) if is_lazy or not dense.is_contiguous() else dense


def check_ids(name: str, given: Any) -> Tensor:
    ids = check_packed(name, given)
    if ids.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must hold int32 or int64, not {ids.dtype}")
    if ids.dim() != 1:
        raise ArgumentError(f"{name} has the shape {list(ids.shape)}, and must have one dimension")
    return ids


def c_ids(ids: Tensor) -> Any:
    dtype = DTYPES.index(str(ids.dtype).removeprefix("torch."))
    return _structs.Ids(dtype=dtype, count=len(ids), values=ids)


def is_on_host(ids: Tensor) -> bool:
    return ids.device.type == "cpu"


def _check_below(ids: Tensor, count: int) -> None:
    outside = ids[(ids < 0) | (ids.long() >= count)]
    if len(outside):
        raise RangeError(f"id {int(outside[0])} is outside the {count} rows")


class NDArrayPartition:
    """Gives each of `array_size` rows to one of `num_parts` parts: row i to part i % num_parts, or
    with the mode "range" the rows from part_ranges[p] up to part_ranges[p + 1] to part p."""

    def __init__(
        self,
        array_size: int,
        num_parts: int,
        mode: Literal["remainder", "range"] = "remainder",
        part_ranges: Any = None,
    ) -> None:
        self._rows = integer("array_size", array_size, 0)
        self._parts = integer("num_parts", num_parts, 1, INT32_MAX)
        is_by_range = choice("mode", mode, ["remainder", "range"]) == 1
        if is_by_range != (part_ranges is not None):
            raise ArgumentError('part_ranges goes with the mode "range", and only with that')
        self._bounds = None
        if is_by_range:
            bounds = checked("part_ranges", part_ranges, np.int64, self._parts + 1)
            if bounds[-1] != self._rows:
                raise ArgumentError(f"part_ranges ends at {bounds[-1]}, and not at array_size")
            self._bounds = torch.tensor(bounds, device="cpu")
        self._handle = Handle(
            None,
            f"row_partition_by_{mode}",
            c.row_partition_destroy,
            self._bounds if is_by_range else self._rows,
            self._parts,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        mode = "remainder" if self._bounds is None else "range"
        return type(self), (self._rows, self._parts, mode, self._bounds)

    def num_parts(self) -> int:
        return self._parts

    def array_size(self) -> int:
        return self._rows

    def local_size(self, part: int) -> int:
        return int(c.row_partition_size(self._handle, integer("part", part, 0, self._parts - 1)))

    def get_local_indices(self, part: int, ctx: torch.device | str = "cpu") -> Tensor:
        """The global ids of a part's rows."""
        return self.map_to_global(torch.arange(self.local_size(part), device=ctx), part)

    def map_to_local(self, idxs: Tensor) -> Tensor:
        ids = check_ids("idxs", idxs)
        local_ids = ids.new_empty(len(ids), dtype=torch.int64)
        if gpu := find_gpu(ids.device):
            gpu.run_here(c.py_gpu_local_ids, ids, self._handle, local_ids)
        elif is_on_host(ids):
            c.row_partition_locate(self._handle, c_ids(ids), None, local_ids)
        else:
            local_ids = self._locate(ids)[1]
        return local_ids.to(ids.dtype)

    def map_to_global(self, idxs: Tensor, part_id: int) -> Tensor:
        """The ids are int64 if the array is too long for the type of `idxs`."""
        local_ids, size = check_ids("idxs", idxs), self.local_size(part_id)
        ids = local_ids.new_empty(len(local_ids), dtype=torch.int64)
        if gpu := find_gpu(local_ids.device):
            gpu.run_here(c.py_gpu_global_ids, local_ids, self._handle, int(part_id), ids)
        elif is_on_host(local_ids):
            c.row_partition_global_ids(self._handle, part_id, c_ids(local_ids), ids)
        else:
            _check_below(local_ids, size)
            is_dealt = self._bounds is None
            first = part_id if self._bounds is None else int(self._bounds[part_id])
            ids = local_ids.long() * (self._parts if is_dealt else 1) + first
        return ids.to(idxs.dtype) if self._rows <= INT32_MAX else ids

    def generate_permutation(self, idxs: Tensor) -> tuple[Tensor, Tensor]:
        """The order that sorts `idxs` by part, stably, and how many each part has."""
        ids = check_ids("idxs", idxs)
        order, counts = (ids.new_empty(n, dtype=torch.int64) for n in (len(ids), self._parts))
        if gpu := find_gpu(ids.device):
            gpu.run_here(c.py_gpu_permute, ids, self._handle, order, counts)
        elif is_on_host(ids):
            c.row_partition_permute(self._handle, c_ids(ids), order, counts)
        else:
            owners = self._locate(ids)[0]
            order, counts = owners.argsort(stable=True), owners.bincount(minlength=self._parts)
        return order.to(ids.dtype), counts

    def _locate(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        _check_below(ids, self._rows)
        ids = ids.long()
        if self._bounds is None:
            return ids % self._parts, ids // self._parts
        bounds = self._bounds.to(ids.device)
        owners = torch.searchsorted(bounds, ids, right=True) - 1
        return owners, ids - bounds[owners]
