"""A Data's values for its nodes and edges, and the rows of them that a batch has."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from covey._arrays import Array
from covey._neighbors import Neighbors


class Attribute(NamedTuple):
    """The values for the nodes or the edges of one type, as they were at some moment."""

    number: int  # of the set: the node types come first, and then the edge types
    name: str
    values: Any
    dim: int
    version: int | None  # counts a tensor's changes in place

    @staticmethod
    def of(number: int, name: str, data: Any, store: Any) -> "Attribute":
        values = store[name]
        dim = data.__cat_dim__(name, values, store)
        is_counted = isinstance(values, Tensor) and not values.is_inference()
        version = values._version if is_counted else None
        return Attribute(number, name, values, dim if isinstance(dim, int) else 0, version)

    def is_same(self, other: "Attribute | None") -> bool:
        return other is not None and self.values is other.values and self.version == other.version

    def select(self, ids: Tensor) -> Any:
        """The rows are taken where the values are."""
        values = self.values
        if isinstance(values, list | tuple):
            return [values[index] for index in ids.tolist()]
        if isinstance(values, np.ndarray):
            rows = values.take(ids.cpu().numpy(), self.dim)
            is_numeric = rows.dtype.kind in "biufc" and rows.dtype.isnative
            return torch.from_numpy(rows) if is_numeric else rows
        if not isinstance(values, Tensor):
            return values[ids.to(getattr(values, "device", None) or "cpu", torch.int64)]
        return values.index_select(self.dim, ids.to(values.device))

    def gather(self, ids: Array, size: int, neighbors: Neighbors) -> Any:
        """The same ahead of the loop, on Covey's threads, for a set of this size. It gives None
        for values that depend on the loop's own thread, as gradients and a GPU's streams do."""
        values = self.values
        if isinstance(values, np.ndarray):
            return self.select(torch.from_numpy(ids))
        if type(values) is not Tensor or not values.is_cpu or values.requires_grad:
            return None
        is_plain = values.layout == torch.strided and values.is_contiguous() and self.dim == 0
        is_plain = is_plain and not (values.is_conj() or values.is_neg() or values.is_quantized)
        if not (is_plain and len(values) == size and len(ids) and values.numel()):
            return self.select(torch.from_numpy(ids))
        row_bytes = math.prod(values.shape[1:]) * values.itemsize
        rows = torch.from_numpy(neighbors.gather(values, ids, len(ids), row_bytes))
        return rows.view(values.dtype).view(len(ids), *values.shape[1:])
