"""The forms in which a Data holds its edges: `edge_index`, or a sparse matrix."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.utils import is_sparse, to_edge_index, to_torch_sparse_tensor

STRUCTURE = ("adj_t", "edge_index", "adj")  # of several, the first gives the edges their ids


def structure_of(store: Any) -> list[str]:
    """The names under which it has its edges."""
    names = [name for name in STRUCTURE if name in store]
    return [name for name in names if name == "edge_index" or is_sparse(store[name])]


def edge_index_of(store: Any) -> Any:
    name = next(iter(structure_of(store)), None)
    if name is None:
        return torch.empty(2, 0, dtype=torch.int64)
    if name == "edge_index":
        return store[name]
    index = to_edge_index(store[name])[0]
    return index.flip(0) if name == "adj_t" else index


def _values_of(matrix: Any, ids: Tensor | None) -> Tensor | None:
    if not isinstance(matrix, Tensor):
        values = matrix.storage.value()
    else:
        values = (matrix.coalesce() if matrix.layout == torch.sparse_coo else matrix).values()
    return None if values is None or ids is None else values[ids.to(values.device)]


def sampled_structure(
    name: str, whole: Any, ends: Tensor, ids: Tensor | None, size: tuple[int, int]
) -> Any:
    """A batch's edges in the form of `whole`, and on its device unless a GPU drew them. `size`
    counts the batch's sources and targets."""
    if name == "edge_index":
        return ends.to(whole.device) if isinstance(whole, Tensor) and ends.is_cpu else ends
    if name == "adj_t":
        ends, size = ends.flip(0), (size[1], size[0])
    values = _values_of(whole, ids)
    if isinstance(whole, Tensor):
        return to_torch_sparse_tensor(
            ends.to(whole.device, torch.int64), values, size, layout=whole.layout
        )
    rows, columns = ends.to(whole.device(), torch.int64)
    return type(whole)(row=rows, col=columns, value=values, sparse_sizes=size, trust_data=True)
