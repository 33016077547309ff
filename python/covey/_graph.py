"""Stored graphs: writing one from arrays, and opening one."""

import ctypes
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from covey import _structs
from covey._arrays import (
    INT32_MAX,
    UINT64_MAX,
    Array,
    c_text,
    checked,
    choice,
    integer,
    optional,
    to_numpy,
)
from covey._caller import Caller, Handle
from covey._errors import ArgumentError, RangeError
from covey._group import Group, init
from covey._native import c

EdgeType = tuple[str, str, str]
SPLITS = ["train", "val", "test"]  # by covey_split, from 1
MAX_NODES = 10**9


@dataclass
class Nodes:
    """The nodes of one type, with a value or a row per node in each array.

    `labels` are classes from 0, or -1 for none. `splits` has a mask or a list of ids for any of
    "train", "val" and "test"; without it, the labelled nodes are split 60/20/20.
    """

    count: int
    features: ArrayLike | None = None
    labels: ArrayLike | None = None
    splits: Mapping[str, ArrayLike] | None = None
    times: ArrayLike | None = None


@dataclass
class Edges:
    """The edges of one type, whose ids are their indices. `undirected` keeps each both ways, which
    between two node types adds the edge type "rev_NAME"."""

    sources: ArrayLike
    targets: ArrayLike
    features: ArrayLike | None = None
    times: ArrayLike | None = None
    weights: ArrayLike | None = None
    undirected: bool = False


def selected(name: str, value: Any, count: int) -> Array:
    """Ids below `count`, from a mask or a list of them."""
    array = to_numpy(value)
    if array.dtype == bool:
        return np.flatnonzero(checked(name, array.view(np.uint8), np.uint8, count))
    ids = checked(name, array, np.int64, None)
    outside = np.flatnonzero(ids.view(np.uint64) >= count)
    if len(outside):
        raise RangeError(f"{name}[{outside[0]}] is {ids[outside[0]]}, and there are {count} nodes")
    return ids


def _splits(name: str, given: Mapping[str, ArrayLike], count: int) -> Array:
    splits = np.zeros(count, np.uint8)
    for split, members in given.items():
        ids = selected(f"{name} {split} split", members, count)
        if splits[ids].any():
            raise ArgumentError(f"{name}: node {ids[splits[ids].argmax()]} is in two splits")
        splits[ids] = 1 + choice("a split", split, SPLITS)
    return splits


def _features(name: str, values: ArrayLike | None, count: int) -> dict[str, Any]:
    features = optional(f"{name} features", values, np.float32, count, None)
    width = (
        0
        if features is None
        else integer(f"{name} features' width", features.shape[1], 0, INT32_MAX)
    )
    return {"features": features if width else None, "feature_count": width}


def _node_arrays(name: str, nodes: Nodes) -> Any:
    if not isinstance(nodes, Nodes):
        raise TypeError(f"{name} must be covey.Nodes, not {type(nodes).__name__}")
    count = integer(f"{name} count", nodes.count, 0, MAX_NODES)
    labels = optional(f"{name} labels", nodes.labels, np.int32, count)
    return _structs.NodeArrays(
        name=c_text("a node type", name),
        count=count,
        classes=0 if labels is None else min(int(labels.max(initial=0)) + 1, INT32_MAX),
        labels=labels,
        splits=None if nodes.splits is None else _splits(name, nodes.splits, count),
        times=optional(f"{name} times", nodes.times, np.int64, count),
        **_features(name, nodes.features, count),
    )


def _edge_arrays(edge_type: EdgeType, edges: Edges, node_types: list[str]) -> Any:
    if not (isinstance(edge_type, tuple) and len(edge_type) == 3 and isinstance(edges, Edges)):
        raise TypeError(f"edges must map (source, name, target) to covey.Edges: {edge_type!r}")
    source, name, target = edge_type
    sources = checked(f"{name} sources", edges.sources, np.int64, None)
    count = len(sources)
    return _structs.EdgeArrays(
        name=c_text("an edge type", name),
        source=choice(f"the source type of {name}", source, node_types),
        target=choice(f"the target type of {name}", target, node_types),
        count=count,
        sources=sources,
        targets=checked(f"{name} targets", edges.targets, np.int64, count),
        times=optional(f"{name} times", edges.times, np.int64, count),
        weights=optional(f"{name} weights", edges.weights, np.float32, count),
        undirected=bool(edges.undirected),
        **_features(name, edges.features, count),
    )


def write_graph(
    folder: str | os.PathLike[str],
    nodes: Nodes | Mapping[str, Nodes],
    edges: Edges | Mapping[EdgeType, Edges],
    *,
    parts: int = 8,
    seed: int = 0,
) -> None:
    """Stores a graph, as `covey import` does. One process calls it. The folder must be absent,
    empty or a graph, and changes only on success. `seed` is for the default split."""
    by_node_type = nodes if isinstance(nodes, Mapping) else {"node": nodes}
    node_types = list(by_node_type)
    if not isinstance(edges, Mapping):
        if len(node_types) != 1:
            raise ArgumentError("with several node types, give edges by (source, name, target)")
        edges = {(node_types[0], "edge", node_types[0]): edges}
    node_arrays = [_node_arrays(*item) for item in by_node_type.items()]
    edge_arrays = [_edge_arrays(*item, node_types) for item in edges.items()]
    Caller().do(
        c.graph_write,
        c_text("folder", folder),
        _structs.array_of(_structs.NodeArrays, node_arrays),
        len(node_arrays),
        _structs.array_of(_structs.EdgeArrays, edge_arrays),
        len(edge_arrays),
        integer("parts", parts, 1, INT32_MAX),
        integer("seed", seed, 0, UINT64_MAX),
    )


class Graph:
    """A stored graph, of which each worker maps its own parts. A worker keeps up to `cache_bytes`
    of the others' features. `node_type` can be left out where there is one. A copy or a pickle of
    it opens the same folder again."""

    def __init__(self, folder: str | os.PathLike[str], *, cache_bytes: int = 0) -> None:
        self._open(init(), folder)
        self._group._do(c.graph_set_cache, self._handle, integer("cache_bytes", cache_bytes, 0))
        self._reopen = functools.partial(Graph, os.path.abspath(folder), cache_bytes=cache_bytes)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reopen, ()

    def _open(self, group: Group, folder: str | os.PathLike[str]) -> None:
        path = os.path.abspath(c_text("folder", folder))
        self._group = group
        self._handle = handle = Handle(
            group._caller, "graph_open", c.graph_close, group._handle, path
        )
        info = _structs.GraphInfo.from_address(c.graph_describe(handle))
        self._nodes = [
            _structs.NodeType.from_address(c.graph_node_type(handle, number))
            for number in range(info.node_type_count)
        ]
        self._edges = [
            _structs.EdgeType.from_address(c.graph_edge_type(handle, number))
            for number in range(info.edge_type_count)
        ]

    @property
    def node_types(self) -> list[str]:
        return [nodes.name.decode() for nodes in self._nodes]

    @property
    def edge_types(self) -> list[EdgeType]:
        names = self.node_types
        return [(names[e.source], e.name.decode(), names[e.target]) for e in self._edges]

    def node_count(self, node_type: str | None = None) -> int:
        return int(self._nodes[self._number(node_type)].count)

    def feature_count(self, node_type: str | None = None) -> int:
        return int(self._nodes[self._number(node_type)].features)

    def classes(self, node_type: str | None = None) -> list[str]:
        """The labels' names, by number."""
        nodes = self._nodes[self._number(node_type)]
        return [name.decode() for name in nodes.class_names[: nodes.classes]]

    def split(self, name: Literal["train", "val", "test"], node_type: str | None = None) -> Array:
        """The ids of a split's nodes, in rising order."""
        number, split = self._number(node_type), 1 + choice("name", name, SPLITS)
        ids = np.arange(self._nodes[number].split_counts[split])
        if len(ids):
            self._group._do(c.graph_split_nodes, self._handle, number, split, len(ids), ids)
        return ids

    def node_names(self, ids: ArrayLike, node_type: str | None = None) -> list[str]:
        """The ids that these nodes had in the imported files."""
        number, name = self._number(node_type), ctypes.c_char_p()

        def name_of(node: int) -> str:
            c.graph_node_name(self._handle, number, node, name)
            return str(node) if name.value is None else name.value.decode(errors="replace")

        nodes = selected("ids", ids, self.node_count(node_type)).tolist()
        return self._group._do(lambda: list(map(name_of, nodes)))

    def _number(self, node_type: str | None) -> int:
        if node_type is None and len(self._nodes) == 1:
            return 0
        return choice("the node type", node_type, self.node_types)
