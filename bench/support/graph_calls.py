"""The C library's calls on graphs, through the package's bindings but without its checks."""

from ctypes import c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from bench.support.row_calls import Group, create
from covey import _structs
from covey._arrays import Array
from covey._native import c

TIME_STRATEGIES = {None: 0, "uniform": 1, "last": 2}


def write_graph(folder: Path, nodes: list[dict[str, Any]], edges: list[dict[str, Any]]) -> None:
    """Each type is given as the fields of its covey_node_arrays or covey_edge_arrays."""
    node_types = _structs.array_of(_structs.NodeArrays, [_structs.NodeArrays(**x) for x in nodes])
    edge_types = _structs.array_of(_structs.EdgeArrays, [_structs.EdgeArrays(**x) for x in edges])
    c.graph_write(bytes(folder), node_types, len(nodes), edge_types, len(edges), 8, 0)


class Sampler:
    """The neighbor sampler on one thread. `fanouts` has a list per edge type."""

    def __init__(
        self, folder: Path, fanouts: list[list[int]], time: str | None = None, **flags: bool
    ) -> None:
        self.graph = create(c.graph_open, Group().handle, bytes(folder))
        flat = np.array(fanouts, dtype=np.int32)
        options = _structs.SamplingOptions(hops=flat.shape[1], fanouts=flat, fanouts_by_type=True)
        options.draw.time = TIME_STRATEGIES[time]
        for name, value in flags.items():
            setattr(options.draw if hasattr(options.draw, name) else options, name, value)
        self.handle = create(c.neighbor_sampler_create, self.graph, options)
        self.result = c_void_p()
        self.step = 0

    def sample(self, ids: Array, node_type: int = 0, times: Array | None = None) -> None:
        self.step += 1
        seeds = _structs.Seeds(step=self.step, type=node_type, count=len(ids), ids=ids, times=times)
        c.neighbor_sample(self.handle, seeds, 1, self.result)

    def nodes(self, node_type: int = 0) -> Any:
        return _structs.SampledNodes.from_address(c.sample_nodes(self.result.value, node_type))

    def edges(self, edge_type: int = 0) -> Any:
        return _structs.SampledEdges.from_address(c.sample_edges(self.result.value, edge_type))


class Steps:
    """One hop, merge and relabel on one thread, over lists that `owners` owners each hold."""

    def __init__(self, offsets: Array, neighbors: Array, owners: int) -> None:
        self.csr = _structs.Csr(
            nodes=len(offsets) - 1, edges=len(neighbors), offsets=offsets, neighbors=neighbors
        )
        self.mode = _structs.DrawMode(edge_ids=True)
        self.spaces = [create(c.workspace_create, 1) for _ in range(owners)]
        self.hops = (_structs.Hop * owners)()
        self.key = 0

    def sample(self, owner: int, ids: Array, fanout: int) -> None:
        self.key += 1
        frontier = _structs.Frontier(count=len(ids), ids=ids)
        space, hop = self.spaces[owner], self.hops[owner]
        c.sample_hop(space, self.csr, self.mode, fanout, self.key, frontier, hop)

    def merge(self, owners: Array, orders: Array) -> Any:
        space, hops, merged = self.spaces[0], self.hops, _structs.Merged()
        c.merge_hops(space, hops, len(hops), owners, orders, None, len(owners), merged)
        return merged

    def relabel(self, seeds: Array, sampled: Array, counts: Array) -> Array:
        nodes = _structs.RelabelNodes(
            id_count=self.csr.nodes,
            seed_count=len(seeds),
            seeds=seeds,
            count=len(sampled),
            sampled=sampled,
        )
        out = np.empty((2, len(sampled)), dtype=np.int64)
        c.relabel(self.spaces[0], nodes, counts, len(counts), False, False, *out)
        return out
