"""Where a loader's batches come from: a stored graph that the workers share, or one in memory."""

import copy
import math
import shutil
import tempfile
import weakref
from os import getpid
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from covey._arrays import Array
from covey._errors import ArgumentError
from covey._graph import Edges, EdgeType, Graph, write_graph
from covey._group import alone, init
from covey._neighbors import Neighbors, Sample, Sampled
from covey.pyg._convert import stores_of, topology_of


class Stored:
    """Its sampler fetches the features, labels and times from their owners."""

    fetches = True

    def __init__(self, graph: Graph, names_types: bool) -> None:
        self.graph = graph
        self.is_typed = names_types or len(graph.node_types) + len(graph.edge_types) > 2

    def default_edges(self, edge_type: EdgeType) -> Any:
        raise ArgumentError("a stored graph's loader needs the seed edges in edge_label_index")

    def fill(self, sample: Sample, neighbors: Neighbors) -> None:
        """On the group's thread: completes the sampled nodes' and edges' values."""
        for part in sample.nodes + sample.edges:
            part.values = {name: torch.from_numpy(rows) for name, rows in part.values.items()}

    def new_batch(self) -> Any:
        return HeteroData() if self.is_typed else Data()


def _remove(folder: str, process: int) -> None:
    if getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)


def _select(values: Any, dim: int, ids: Array, count: int, neighbors: Neighbors) -> Any:
    if isinstance(values, list | tuple):
        return [values[index] for index in ids.tolist()]
    if isinstance(values, np.ndarray):
        return values.take(ids, dim)
    if not isinstance(values, Tensor):
        return values[torch.from_numpy(ids)]
    is_plain = type(values) is Tensor and values.layout == torch.strided and values.is_cpu
    is_plain = is_plain and values.is_contiguous() and not (values.is_conj() or values.is_neg())
    if not (is_plain and dim == 0 and len(values) == count and len(ids) and values.numel()):
        return values.index_select(dim, torch.from_numpy(ids).to(values.device))
    if values.requires_grad:
        return values.index_select(0, torch.from_numpy(ids))
    row_bytes = math.prod(values.shape[1:]) * values.itemsize
    rows = torch.from_numpy(neighbors.gather(values, ids, len(ids), row_bytes))
    return rows.view(values.dtype).view(len(ids), *values.shape[1:])


class InMemory(Stored):
    """Each worker has it whole, and so samples alone, from a copy of its edges in a temporary
    folder. A batch has all its attributes, of any type and on any device."""

    fetches = False

    def __init__(
        self, data: Any, time_attr: str | None, weight_attr: str | None, seed_type: Any = None
    ) -> None:
        nodes, edges = topology_of(data, time_attr, weight_attr)
        # Seed edges may be of a type that has no edges to pass messages along.
        if seed_type is not None and seed_type not in edges:
            edges[seed_type] = Edges([], [], weights=None if weight_attr is None else [])
        folder = tempfile.mkdtemp(prefix="covey-graph-")
        weakref.finalize(self, _remove, folder, getpid())
        write_graph(f"{folder}/graph", nodes, edges, parts=1)
        self.graph = Graph.__new__(Graph)
        self.graph._open(alone(init()._threads), f"{folder}/graph")
        self.is_typed = isinstance(data, HeteroData)
        self._data = data

    def default_edges(self, edge_type: EdgeType) -> Any:
        return stores_of(self._data)[1].get(edge_type, {}).get("edge_index")

    def fill(self, sample: Sample, neighbors: Neighbors) -> None:
        def take(part: Sampled, store: Any, names: list[str], count: int) -> None:
            for name in names:
                dim = self._data.__cat_dim__(name, store[name], store)
                dim = dim if isinstance(dim, int) else 0
                part.values[name] = _select(store[name], dim, part.ids, count, neighbors)

        node_stores, edge_stores = stores_of(self._data)
        for part, name, info in zip(
            sample.nodes, self.graph.node_types, self.graph._nodes, strict=True
        ):
            store = node_stores[name]
            take(part, store, [key for key in store if store.is_node_attr(key)], info.count)
        for part, key, info in zip(
            sample.edges, self.graph.edge_types, self.graph._edges, strict=True
        ):
            store = edge_stores.get(key, {})
            names = [name for name in store if name != "edge_index" and store.is_edge_attr(name)]
            take(part, store, names, info.count)

    def new_batch(self) -> Any:
        return copy.copy(self._data)
