"""A graph that is given as PyG's FeatureStore and GraphStore, and the choice among the sources."""

import copy
from typing import Any

import numpy as np
import torch
from torch_geometric.data import FeatureStore, GraphStore, remote_backend_utils

from covey._arrays import Array, checked, choice
from covey._errors import ArgumentError, UnsupportedError
from covey._graph import Edges, EdgeType, Graph, Nodes
from covey.pyg._convert import EDGE_TYPE, NODE_TYPE
from covey.pyg._sources import InMemory, Local, Source, Stored, Topology
from covey.pyg._subgraph import Subgraph, Types


def _by_id(sources: Any, offsets: Any, ids: Any) -> Array:
    """An edge index, from lists by target and each entry's id if that is not its place."""
    degrees = np.diff(checked("a graph store's colptr", offsets, np.int64, None))
    targets = np.arange(len(degrees)).repeat(degrees)
    index = np.stack([checked("a graph store's row", sources, np.int64, len(targets)), targets])
    if ids is not None:
        index[:, checked("a graph store's permutation", ids, np.int64, len(targets))] = index.copy()
    return index


class InStores(Local):
    """The edges are read once. The feature store is asked for each batch, on the loop's thread."""

    def __init__(self, data: Any, time_attr: str | None, weight_attr: str | None) -> None:
        if weight_attr is not None:
            raise UnsupportedError("as in PyG, weight_attr needs a Data or a HeteroData")
        super().__init__(data, time_attr, weight_attr)
        features, structure = data
        edge_types = list(dict.fromkeys(one.edge_type for one in structure.get_all_edge_attrs()))
        groups = [attr.group_name for attr in features.get_all_tensor_attrs()]
        if edge_types == [None]:
            self.types = Types([NODE_TYPE], [EDGE_TYPE], False)
            return
        names = [name for name in groups if isinstance(name, str)]
        names += [name for edge_type in edge_types for name in edge_type[::2]]
        self.types = Types(list(dict.fromkeys(names)), edge_types, True)

    def node_count(self, node_type: str) -> int:
        if self.types.are_named:
            return int(remote_backend_utils.num_nodes(*self.data, node_type))
        size = self.data[1].get_all_edge_attrs()[0].size
        if size is None:
            raise ArgumentError(
                "the count of nodes is unknown; give the graph store's edges a size"
            )
        return int(max(size))

    def _key_of(self, attr: Any) -> Any:
        """The type of the nodes or edges that an attribute describes. Without types, PyG takes any
        time_attr other than "time" for the edges'."""
        if self.types.are_named:
            return attr.group_name
        return EDGE_TYPE if attr.attr_name == self._time_attr != "time" else NODE_TYPE

    def _fetch(self, ids: dict[Any, Any], name: str | None = None) -> list[tuple[Any, str, Any]]:
        """Each attribute of these types, or the one of this name: its type, name and rows."""
        wanted = []
        for attr in self.data[0].get_all_tensor_attrs():
            if self._key_of(attr) in ids and name in (None, attr.attr_name):
                wanted.append(copy.copy(attr))
                wanted[-1].index = ids[self._key_of(attr)]
        found = zip(wanted, self.data[0].multi_get_tensor(wanted), strict=True)
        return [(self._key_of(attr), attr.attr_name, rows) for attr, rows in found]

    def _topology(self) -> Topology:
        types, times = self.types, {}
        if self._time_attr is not None:
            whole = dict.fromkeys([*types.nodes, *types.edges])
            times = {key: rows for key, _, rows in self._fetch(whole, self._time_attr)}
            if not times:
                raise ArgumentError(
                    f'time_attr is "{self._time_attr}", which the graph does not have'
                )
        nodes = {name: Nodes(self.node_count(name), times=times.get(name)) for name in types.nodes}
        lists = (types.listed(types.edges, field) for field in self.data[1].csc())
        edges = {}
        for edge_type, *arrays in zip(types.edges, *lists, strict=True):
            sources, targets = _by_id(*arrays)
            edges[edge_type] = Edges(sources, targets, times=times.get(edge_type))
        return nodes, edges

    def all_edges(self, edge_type: EdgeType) -> Any:
        choice("the edge type", edge_type, self.types.edges)
        found = self.data[1].coo([edge_type] if self.types.are_named else None)
        return torch.stack([self.types.listed([edge_type], end)[0] for end in found[:2]])

    def batch_of(self, subgraph: Subgraph, kind: Any) -> Any:
        batch, types = self._new_batch(kind), self.types
        ids: dict[Any, Any] = dict(zip(types.nodes, subgraph.nodes, strict=True))
        for edge_type, ends in zip(types.edges, subgraph.ends, strict=True):
            types.store(batch, edge_type).edge_index = ends
        for name in types.nodes:
            types.store(batch, name).num_nodes = len(ids[name])
        if not types.are_named and subgraph.edges[0] is not None:
            ids[EDGE_TYPE] = subgraph.edges[0]
        for key, name, rows in self._fetch({key: own.cpu() for key, own in ids.items()}):
            types.store(batch, key)[name] = rows
        return batch


def source_of(
    data: Any, time_attr: str | None, weight_attr: str | None, names_types: bool
) -> Source:
    if isinstance(data, Graph):
        return Stored(data, names_types)
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    if is_pair and isinstance(data[0], FeatureStore) and isinstance(data[1], GraphStore):
        return InStores(data, time_attr, weight_attr)
    return InMemory(data, time_attr, weight_attr)
