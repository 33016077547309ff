"""Where a loader's batches come from: a stored graph that the workers share, or one in memory."""

import atexit
import copy
import functools
import shutil
import tempfile
import weakref
from os import getpid
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from covey import _structs
from covey._arrays import Array, choice
from covey._errors import ArgumentError
from covey._graph import Edges, EdgeType, Graph, Nodes, write_graph
from covey._group import alone, init
from covey._neighbors import Neighbors, Request
from covey.pyg._adjacency import edge_index_of, sampled_structure, structure_of
from covey.pyg._attributes import Attribute
from covey.pyg._convert import stores_of, topology_of
from covey.pyg._subgraph import Subgraph, Types

Topology = tuple[dict[str, Nodes], dict[EdgeType, Edges]]
_LISTED_AT_ONCE = 1 << 16  # nodes, when a stored graph's edges are listed


class Source:
    """`graph` has the types of `types` in their order, and perhaps one more edge type."""

    is_stored = False
    id_type = torch.int64
    data: Any
    types: Types
    graph: Graph

    def node_count(self, node_type: str) -> int:
        return self.graph.node_count(node_type)

    def size(self, number: int) -> int:
        return int((self.graph._nodes + self.graph._edges)[number].count)

    def attributes(self) -> list[Attribute]:
        """Those whose rows can be gathered ahead of the loop, as they are now."""
        return []

    def all_edges(self, edge_type: EdgeType) -> Any:
        raise NotImplementedError

    def batch_of(self, subgraph: Subgraph, kind: Any) -> Any:
        """With its edges and values. `kind` is the class for a batch that is no copy of a Data."""
        raise NotImplementedError

    def _new_batch(self, kind: Any) -> Any:
        return (kind or (HeteroData if self.types.are_named else Data))()


def _places(ids: Tensor, among: Tensor) -> Tensor:
    ids = ids.to(among)
    if not torch.isin(ids, among).all():
        raise ArgumentError(
            "a stored graph's values are fetched with the sample, so transform_sampler_output "
            "can leave nodes and edges out, but cannot add any"
        )
    ordered, places = among.sort()
    return places[torch.searchsorted(ordered, ids)]


class Stored(Source):
    """Its sampler fetches the features, labels and times from their owners."""

    is_stored = True

    def __init__(self, graph: Graph, names_types: bool) -> None:
        self.data = self.graph = graph
        nodes, edges = graph.node_types, graph.edge_types
        self.types = Types(nodes, edges, names_types or len(nodes) + len(edges) > 2)

    def all_edges(self, edge_type: EdgeType) -> Array:
        """Collective. They are in the order of their ids."""
        graph, number = self.graph, choice("the edge type", edge_type, self.types.edges)
        fanouts = -(np.arange(len(graph._edges)) == number).astype(np.int32)
        mode = _structs.DrawMode(edge_ids=True)
        options = _structs.SamplingOptions(hops=1, fanouts=fanouts, fanouts_by_type=True, draw=mode)
        neighbors, info = Neighbors(graph, options), graph._edges[number]
        found, count = [np.empty((3, 0), np.int64)], self.size(info.target)
        for first in range(0, count, _LISTED_AT_ONCE):
            targets = np.arange(first, min(first + _LISTED_AT_ONCE, count))
            seeds = _structs.Seeds(type=info.target, count=len(targets), ids=targets)
            sample = graph._group._do(neighbors.sample, 0, Request(seeds))
            edges, sources = sample.edges[number], sample.nodes[info.source].ids
            found.append(np.stack([sources[edges.ends[0]], targets[edges.ends[1]], edges.ids]))
        listed = np.concatenate(found, 1)
        return listed[:2, listed[2].argsort(kind="stable")]

    def batch_of(self, subgraph: Subgraph, kind: Any) -> Any:
        batch, types = self._new_batch(kind), self.types
        for number, key in enumerate([*types.nodes, *types.edges]):
            store, ids, known = (
                types.store(batch, key),
                subgraph.ids(number),
                subgraph.known(number),
            )
            values = subgraph.fetched_values(number)
            if not values and ids is not None and known and known.values:
                places = _places(ids, known.ids)
                values = {name: rows[places] for name, rows in known.values.items()}
            if number >= len(types.nodes):
                store.edge_index = subgraph.ends[number - len(types.nodes)]
            elif "x" not in values:
                store.num_nodes = len(subgraph.nodes[number])
            for name, rows in values.items():
                store[name] = rows
        return batch


def _remove(folder: str, process: int) -> None:
    if getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)


_local_graphs: weakref.WeakSet[Graph] = weakref.WeakSet()


@atexit.register
def _finish_batches() -> None:
    """A batch that is being made while Python ends would call into a PyTorch that is gone."""
    for graph in list(_local_graphs):
        graph._group._caller.wait_until_idle()


class Local(Source):
    """Each worker has it whole, and so samples alone, from a copy of its edges in a temporary
    folder."""

    def __init__(self, data: Any, time_attr: str | None, weight_attr: str | None) -> None:
        self.data, self._time_attr, self._weight_attr = data, time_attr, weight_attr

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "graph"}

    @functools.cached_property
    def graph(self) -> Graph:  # type: ignore[override]
        nodes, edges = self._topology()
        # A sampler needs an edge type, and a temporal one needs one that has times.
        if not edges or self._time_attr is not None:
            name = self.types.nodes[0]
            edges[name, "(none)", name] = Edges([], [], times=[])
        folder = tempfile.mkdtemp(prefix="covey-graph-")
        graph = Graph.__new__(Graph)
        weakref.finalize(graph, _remove, folder, getpid())
        write_graph(f"{folder}/graph", nodes, edges, parts=1)
        graph._open(alone(init()._threads), f"{folder}/graph")
        _local_graphs.add(graph)
        return graph

    def _topology(self) -> Topology:
        raise NotImplementedError


class InMemory(Local):
    """A Data or a HeteroData. A batch has all its attributes, of any type and on any device."""

    def __init__(self, data: Any, time_attr: str | None, weight_attr: str | None) -> None:
        super().__init__(data, time_attr, weight_attr)
        node_stores, edge_stores = stores_of(data)
        self.types = Types(list(node_stores), list(edge_stores), isinstance(data, HeteroData))
        index = next((store.get("edge_index") for store in edge_stores.values()), None)
        if getattr(index, "dtype", None) == torch.int32:
            self.id_type = torch.int32

    def _topology(self) -> Topology:
        return topology_of(self.data, self._time_attr, self._weight_attr)

    def _stores(self, data: Any) -> list[Any]:
        node_stores, edge_stores = stores_of(data)
        stores = [node_stores[name] for name in self.types.nodes]
        return stores + [edge_stores[edge_type] for edge_type in self.types.edges]

    def node_count(self, node_type: str) -> int:
        count = self.types.store(self.data, node_type).num_nodes
        return super().node_count(node_type) if count is None else int(count)

    def all_edges(self, edge_type: EdgeType) -> Any:
        choice("the edge type", edge_type, self.types.edges)
        return edge_index_of(stores_of(self.data)[1][edge_type])

    def attributes(self) -> list[Attribute]:
        found = []
        for number, store in enumerate(self._stores(self.data)):
            belongs = store.is_node_attr if number < len(self.types.nodes) else store.is_edge_attr
            structure = structure_of(store)
            names = [name for name in store if name not in structure and belongs(name)]
            found += [Attribute.of(number, name, self.data, store) for name in names]
        return found

    def batch_of(self, subgraph: Subgraph, kind: Any) -> Any:
        batch = copy.copy(self.data)
        stores, first_edges = self._stores(batch), len(self.types.nodes)
        fetched = list(map(subgraph.fetched_values, range(len(stores))))
        for attribute in self.attributes():
            number, name = attribute[:2]
            ids, rows = subgraph.ids(number), fetched[number].get(name)
            # The loop may have changed it since the rows were gathered.
            if rows is None or not attribute.is_same(
                subgraph.fetched.attributes.get((number, name))
            ):
                rows = None if ids is None else attribute.select(ids)
            stores[number][name] = rows
        for store, ids in zip(stores, subgraph.nodes, strict=False):
            if "num_nodes" in store:
                store.num_nodes = len(ids)
        edge_sets = zip(self.types.edges, subgraph.ends, subgraph.edges, strict=True)
        for store, (edge_type, ends, ids) in zip(stores[first_edges:], edge_sets, strict=True):
            for name in structure_of(store):
                store[name] = sampled_structure(
                    name, store[name], ends, ids, subgraph.size(edge_type)
                )
            if self.types.are_named and not structure_of(store):
                store.edge_index = ends
        return batch
