"""Where a loader's batches come from: a stored graph that the workers share, or one in memory."""

import copy
import math
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from os import getpid
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from covey._arrays import Array
from covey._errors import ArgumentError
from covey._graph import Edges, EdgeType, Graph, write_graph
from covey._group import alone, init
from covey._neighbors import Neighbors, Sample
from covey.pyg._convert import stores_of, topology_of


class Attribute(NamedTuple):
    """A Data's values for the nodes or the edges of one type."""

    number: int  # of the set: the node types come first, and then the edge types
    name: str
    values: Any
    dim: int
    size: int  # of the set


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

    def fill_rest(self, sample: Sample) -> None:
        """Adds the values that a GPU's sample lacks."""

    def new_batch(self) -> Any:
        return HeteroData() if self.is_typed else Data()


def _remove(folder: str, process: int) -> None:
    if getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)


def _select(attribute: Attribute, ids: Tensor) -> Any:
    """The rows are taken where the values are."""
    values = attribute.values
    if isinstance(values, list | tuple):
        return [values[index] for index in ids.tolist()]
    if isinstance(values, np.ndarray):
        return values.take(ids.cpu().numpy(), attribute.dim)
    if not isinstance(values, Tensor):
        return values[ids.cpu()]
    return values.index_select(attribute.dim, ids.to(values.device))


def _gather(attribute: Attribute, ids: Array, neighbors: Neighbors) -> Any:
    """The same, but on Covey's threads where the values are plain rows in main memory."""
    values = attribute.values
    is_plain = type(values) is Tensor and values.layout == torch.strided and values.is_cpu
    is_plain = is_plain and values.is_contiguous() and not (values.is_conj() or values.is_neg())
    is_plain = is_plain and attribute.dim == 0 and not values.requires_grad
    if not (is_plain and len(values) == attribute.size and len(ids) and values.numel()):
        return _select(attribute, torch.from_numpy(ids))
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
        self.graph = Graph.__new__(Graph)
        weakref.finalize(self.graph, _remove, folder, getpid())
        write_graph(f"{folder}/graph", nodes, edges, parts=1)
        self.graph._open(alone(init()._threads), f"{folder}/graph")
        self.is_typed = isinstance(data, HeteroData)
        self._data = data

    def default_edges(self, edge_type: EdgeType) -> Any:
        return stores_of(self._data)[1].get(edge_type, {}).get("edge_index")

    def attributes(self) -> Iterator[Attribute]:
        node_stores, edge_stores = stores_of(self._data)
        stores = [node_stores[name] for name in self.graph.node_types]
        stores += [edge_stores.get(edge_type, {}) for edge_type in self.graph.edge_types]
        for number, info in enumerate(self.graph._nodes + self.graph._edges):
            store = stores[number]
            if number < len(self.graph._nodes):
                names = [name for name in store if store.is_node_attr(name)]
            else:
                names = [key for key in store if key != "edge_index" and store.is_edge_attr(key)]
            for name in names:
                dim = self._data.__cat_dim__(name, store[name], store)
                dim = dim if isinstance(dim, int) else 0
                yield Attribute(number, name, store[name], dim, info.count)

    def fill(self, sample: Sample, neighbors: Neighbors) -> None:
        parts = sample.nodes + sample.edges
        for attribute in self.attributes():
            part = parts[attribute.number]
            part.values[attribute.name] = _gather(attribute, part.ids, neighbors)

    def fill_rest(self, sample: Sample) -> None:
        parts = sample.nodes + sample.edges
        for attribute in self.attributes():
            part = parts[attribute.number]
            if attribute.name not in part.values:
                rows = _select(attribute, part.ids)
                is_tensor = isinstance(rows, Tensor)
                part.values[attribute.name] = rows.to(part.ids.device) if is_tensor else rows

    def new_batch(self) -> Any:
        return copy.copy(self._data)
