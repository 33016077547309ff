"""Neighbour samples as arrays of their own. All but the constructor runs on the group's thread."""

import ctypes
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from covey import _structs
from covey._arrays import Array, Pool, view
from covey._caller import Handle
from covey._graph import Graph
from covey._native import c


@dataclass
class Sampled:
    """The nodes or the edges of one type. A loader turns the arrays into tensors."""

    ids: Any
    hop_counts: list[int] | None
    subgraphs: Any = None  # of nodes
    ends: Any = None  # of edges: a row of sources and one of targets, as local ids
    values: dict[str, Any] = field(default_factory=dict)  # under PyG's names


@dataclass
class Sample:
    nodes: list[Sampled]
    edges: list[Sampled]


class Request(NamedTuple):
    """One slice's covey_seeds, and for seed edges its two roots; see cv_sampler_prepare."""

    seeds: Any
    roots: tuple[Any, ...] = ()


def roots_of(requests: list[Request]) -> Any:
    roots = [root for request in requests for root in request.roots]
    return _structs.array_of(_structs.Seeds, roots) if roots else None


class Neighbors:
    def __init__(self, graph: Graph, options: Any) -> None:
        self.graph, self.pool, self._options = graph, Pool(), options
        self._handle = Handle(
            graph._group._caller,
            "neighbor_sampler_create",
            c.neighbor_sampler_destroy,
            graph._handle,
            options,
        )

    def gather(self, base: Any, rows: Any, count: int, row_bytes: int) -> Array:
        """Rows as bytes; see covey_py_gather."""
        result = self.pool.empty((count, row_bytes), np.uint8)
        c.py_gather(self.graph._group._handle, base, rows, count, row_bytes, result)
        return result

    def sample(self, seed: int, request: Request) -> Sample:
        """Collective."""
        found = ctypes.c_void_p()
        c.py_sample(self._handle, seed, request.seeds, roots_of([request]), found)
        sample = Sample(
            [self._nodes(found.value, number) for number in range(len(self.graph._nodes))],
            [self._edges(found.value, number) for number in range(len(self.graph._edges))],
        )
        for number, nodes in enumerate(sample.nodes if self._options.node_features else []):
            info = self.graph._nodes[number]
            for name in ["y"] * (info.classes > 0) + ["time"] * info.has_times:
                values = nodes.values[name] = self.pool.empty(nodes.ids.shape, np.int64)
                c.py_node_values(self.graph._handle, self._handle, number, name == "time", values)
        return sample

    def _features(self, found: Any, width: int) -> Array:
        return self.gather(None, found.features, found.count, 4 * width).view(np.float32)

    def _nodes(self, sample: int | None, number: int) -> Sampled:
        found = _structs.SampledNodes.from_address(c.sample_nodes(sample, number))
        counts = view(found.hop_counts, self._options.hops + 1).tolist()
        nodes = Sampled(self.pool.copy(view(found.ids, found.count)), counts)
        if self._options.draw.disjoint or self._options.draw.time:
            nodes.subgraphs = self.pool.copy(view(found.subgraphs, found.count, np.int32))
        if self._options.node_features and (width := self.graph._nodes[number].features):
            nodes.values["x"] = self._features(found, width)
        return nodes

    def _edges(self, sample: int | None, number: int) -> Sampled:
        found = _structs.SampledEdges.from_address(c.sample_edges(sample, number))
        counts = view(found.hop_counts, self._options.hops).tolist() if found.hop_counts else None
        edges = Sampled(self.pool.copy(view(found.ids, found.count)), counts)
        edges.ends = self.pool.empty((2, found.count), np.int64)
        c.py_edge_ends(found, *edges.ends)
        if self._options.edge_features and (width := self.graph._edges[number].features):
            edges.values["edge_attr"] = self._features(found, width)
        return edges
