"""PyG's graphs as Covey's arrays."""

import os
import warnings
from typing import Any

import numpy as np
from torch_geometric.data import Data, HeteroData

from covey import _graph
from covey._arrays import checked, to_numpy
from covey._errors import ArgumentError
from covey._graph import SPLITS, Edges, EdgeType, Nodes
from covey.pyg._adjacency import STRUCTURE, edge_index_of

NODE_TYPE = "node"
EDGE_TYPE = (NODE_TYPE, "edge", NODE_TYPE)


def stores_of(data: Any) -> tuple[dict[str, Any], dict[EdgeType, Any]]:
    if isinstance(data, HeteroData):
        return dict(data.node_items()), dict(data.edge_items())
    if not isinstance(data, Data):
        raise TypeError(f"the graph must be a Data or a HeteroData, not {type(data).__name__}")
    return {NODE_TYPE: data.node_stores[0]}, {EDGE_TYPE: data.edge_stores[0]}


def topology_of(
    data: Any, time_attr: str | None, weight_attr: str | None
) -> tuple[dict[str, Nodes], dict[EdgeType, Edges]]:
    """What sampling needs. An edge type without weights is drawn from uniformly, as in PyG."""
    node_stores, edge_stores = stores_of(data)
    is_typed = isinstance(data, HeteroData)
    for name, attribute in [("time_attr", time_attr), ("weight_attr", weight_attr)]:
        if attribute is not None and not any(attribute in store for store in data.stores):
            raise ArgumentError(f'{name} is "{attribute}", which the graph does not have')
    on_nodes = is_typed or (time_attr is not None and data.is_node_attr(time_attr))
    nodes, edges = {}, {}
    for name, store in node_stores.items():
        count = store.num_nodes if is_typed else data.num_nodes
        if count is None:
            raise ArgumentError(f'the count of "{name}" nodes is unknown; set num_nodes')
        nodes[name] = Nodes(count, times=store.get(time_attr) if on_nodes else None)
    for edge_type, store in edge_stores.items():
        index = edge_index_of(store)
        sources, targets = checked(f"the edge_index of {edge_type}", index, np.int64, 2, None)
        edges[edge_type] = Edges(sources, targets)
        if is_typed or not on_nodes:
            edges[edge_type].times = store.get(time_attr)
        if weight_attr is not None:
            edges[edge_type].weights = store.get(weight_attr, np.ones(len(sources), np.float32))
    return nodes, edges


def _as_rows(values: Any) -> Any:
    array = to_numpy(values)
    return array[:, None] if array.ndim == 1 else array


def _fill_nodes(nodes: Nodes, store: Any) -> set[str]:
    """Returns the attributes that it took."""
    if "x" in store:
        nodes.features = _as_rows(store.x)
    labels = to_numpy(store.get("y", 0.0))
    if labels.dtype.kind not in "iu" or labels.shape not in [(nodes.count,), (nodes.count, 1)]:
        return {"x"}
    nodes.labels = labels.reshape(-1)
    masks = {name: store[f"{name}_mask"] for name in SPLITS if f"{name}_mask" in store}
    nodes.splits = {name: mask for name, mask in masks.items() if mask.ndim == 1} or None
    return {"x", "y", *(f"{name}_mask" for name in nodes.splits or [])}


def write_graph(
    folder: str | os.PathLike[str],
    data: Data | HeteroData,
    *,
    time_attr: str | None = None,
    weight_attr: str | None = None,
    parts: int = 8,
) -> None:
    """Stores a graph for `covey.Graph`, so that no worker need hold all of it.

    It keeps the edges; `x` and `edge_attr`, as float32; `y` if that is a class per node, with
    `train_mask`, `val_mask` and `test_mask`; and the two attributes named. It warns of any other.
    """
    nodes, edges = topology_of(data, time_attr, weight_attr)
    node_stores, edge_stores = stores_of(data)
    common = {"num_nodes", *STRUCTURE, "edge_attr", time_attr, weight_attr}
    left: set[str] = set()
    for name, store in node_stores.items():
        left |= set(store) - common - _fill_nodes(nodes[name], store)
    for edge_type, store in edge_stores.items():
        if "edge_attr" in store:
            edges[edge_type].features = _as_rows(store.edge_attr)
        left |= set(store) - common if isinstance(data, HeteroData) else set()
    _graph.write_graph(folder, nodes, edges, parts=parts)
    if left:
        warnings.warn(f"{folder} leaves out {', '.join(sorted(left))}", stacklevel=2)
