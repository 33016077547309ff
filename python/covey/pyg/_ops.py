"""pyg-lib's distributed operations, which `torch.ops.pyg` has under the same names.

They compute on the CPU. Tensors on another device are copied from there, and the results to there.
"""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from covey import _structs
from covey._arrays import INT64_MAX, Array, checked, choice, integer, optional, view
from covey._caller import Handle
from covey._errors import ArgumentError, UnsupportedError
from covey._graph import EdgeType, selected
from covey._native import c

_local = threading.local()


def _workspace() -> Handle:
    if not hasattr(_local, "workspace"):
        _local.workspace = Handle(None, "workspace_create", c.workspace_destroy, 1)
    workspace: Handle = _local.workspace
    return workspace


def _ids(name: str, values: Any, count: int | None = None) -> Array:
    return checked(name, values, np.int64, count)


def _tensor(ids: Array, like: Any, copy: bool = False) -> Tensor:
    """With the type of the tensor `like`, and on its device."""
    dtype = torch.int32 if getattr(like, "dtype", None) == torch.int32 else torch.int64
    device = like.device if isinstance(like, Tensor) else "cpu"
    return torch.from_numpy(ids).to(device, dtype, copy=copy)


def _copied(address: int | None, count: int, like: Any) -> Tensor:
    return _tensor(view(address, count), like, copy=True)


def dist_neighbor_sample(
    rowptr: Tensor,
    col: Tensor,
    seed: Tensor,
    num_neighbors: int,
    node_time: Tensor | None = None,
    edge_time: Tensor | None = None,
    seed_time: Tensor | None = None,
    edge_weight: Tensor | None = None,
    csc: bool = False,
    replace: bool = False,
    directed: bool = True,
    disjoint: bool = False,
    temporal_strategy: str = "uniform",
) -> tuple[Tensor, Tensor, list[int]]:
    """One hop: the seeds and then each one's neighbours, with repeats; the edges' ids; and where
    each seed's neighbours start. When disjoint, a node is a row of its seed's number and its id."""
    if not directed:
        raise UnsupportedError("one hop cannot be an induced subgraph")
    offsets, neighbors, seeds = _ids("rowptr", rowptr), _ids("col", col), _ids("seed", seed)
    if len(offsets) == 0:
        raise ArgumentError("rowptr is empty, and needs one entry more than there are nodes")
    node_times = optional("node_time", node_time, np.int64, None)
    edge_times = optional("edge_time", edge_time, np.int64, len(neighbors))
    times = optional("seed_time", seed_time, np.int64, len(seeds))
    is_temporal = node_times is not None or edge_times is not None
    if is_temporal and not disjoint:
        raise ArgumentError("temporal sampling needs disjoint=True")
    if times is None and node_times is not None:
        times = node_times[selected("seed", seeds, len(node_times))]
    graph = _structs.Csr(
        nodes=len(offsets) - 1,
        edges=len(neighbors),
        offsets=offsets,
        neighbors=neighbors,
        weights=optional("edge_weight", edge_weight, np.float32, len(neighbors)),
        edge_times=edge_times,
        node_times=node_times,
        node_time_count=0 if node_times is None else len(node_times),
    )
    strategy = 1 + choice("temporal_strategy", temporal_strategy, ["uniform", "last"])
    mode = _structs.DrawMode(
        time=strategy * is_temporal,
        replace=bool(replace),
        weighted=edge_weight is not None,
        disjoint=bool(disjoint),
        edge_ids=True,
    )
    fanout = integer("num_neighbors", num_neighbors, -INT64_MAX)
    frontier, hop = _structs.Frontier(count=len(seeds), ids=seeds, times=times), _structs.Hop()
    key = int(torch.randint(INT64_MAX, ()))
    c.sample_hop(_workspace(), graph, mode, fanout, key, frontier, hop)
    nodes, starts = _copied(hop.nodes, hop.node_count, seed), view(hop.offsets, len(seeds) + 1)
    if disjoint:
        numbers = np.arange(len(seeds))
        owners = np.concatenate([numbers, numbers.repeat(np.diff(starts))])
        nodes = torch.stack([_tensor(owners, seed), nodes], 1)
    return nodes, _copied(hop.edge_ids, hop.node_count - len(seeds), seed), starts.tolist()


def _hop(number: int, nodes: Any, edge_ids: Any, offsets: Any) -> Any:
    nodes = _ids(f"node_ids[{number}]", nodes)
    starts = _ids(f"cumsum_neighbors_per_node[{number}]", offsets)
    # A part without seeds may give no offsets at all.
    seeds = integer(f"the seeds of part {number}", max(len(starts) - 1, 0), 0, len(nodes))
    return _structs.Hop(
        seed_count=seeds,
        node_count=len(nodes),
        nodes=nodes,
        offsets=starts,
        edge_ids=_ids(f"edge_ids[{number}]", edge_ids, len(nodes) - seeds),
    )


def merge_sampler_outputs(
    node_ids: Sequence[Tensor],
    edge_ids: Sequence[Tensor],
    cumsum_neighbors_per_node: Sequence[Sequence[int]],
    partition_ids: Sequence[int],
    partition_orders: Sequence[int],
    num_partitions: int,
    num_neighbors: int,
    batch: Tensor | None = None,
    disjoint: bool = False,
) -> tuple[Tensor, Tensor, Tensor | None, list[int]]:
    """The parts' hops in frontier order, without the seeds: the nodes, the edges' ids, when
    disjoint each node's subgraph, and a count per item of the frontier."""
    if not len(node_ids) == len(edge_ids) == len(cumsum_neighbors_per_node) == num_partitions:
        raise ArgumentError(f"each of the three lists needs an entry per part: {num_partitions}")
    if disjoint and batch is None:
        raise ArgumentError("a disjoint merge needs batch")
    given = zip(node_ids, edge_ids, cumsum_neighbors_per_node, strict=True)
    hops = _structs.array_of(_structs.Hop, [_hop(i, *lists) for i, lists in enumerate(given)])
    owners = _ids("partition_ids", partition_ids)
    orders = _ids("partition_orders", partition_orders, len(owners))
    subgraphs = _ids("batch", batch, len(owners)) if disjoint else None
    merged, like = _structs.Merged(), node_ids[0] if node_ids else None
    c.merge_hops(_workspace(), hops, len(hops), owners, orders, subgraphs, len(owners), merged)
    return (
        _copied(merged.nodes, merged.count, like),
        _copied(merged.edge_ids, merged.count, like),
        _copied(merged.subgraphs, merged.count, like) if disjoint else None,
        view(merged.counts, len(owners)).tolist(),
    )


def _relabel_nodes(name: str, count: int, seeds: Any, sampled: Any, subgraphs: Any) -> Any:
    seeds, sampled = _ids(f"the seeds{name}", seeds), _ids(f"the sampled nodes{name}", sampled)
    return _structs.RelabelNodes(
        id_count=integer(f"the number of nodes{name}", count, 0),
        seed_count=len(seeds),
        seeds=seeds,
        count=len(sampled),
        sampled=sampled,
        subgraphs=optional(f"the batch{name}", subgraphs, np.int64, len(sampled)),
    )


def relabel_neighborhood(
    seed: Tensor,
    sampled_nodes_with_duplicates: Tensor,
    num_sampled_neighbors_per_node: Sequence[int],
    num_nodes: int,
    batch: Tensor | None = None,
    csc: bool = False,
    disjoint: bool = False,
) -> tuple[Tensor, Tensor]:
    """The rows and columns of all hops' merged neighbours, in local ids."""
    subgraphs = batch if disjoint else None
    nodes = _relabel_nodes("", num_nodes, seed, sampled_nodes_with_duplicates, subgraphs)
    counts = _ids("num_sampled_neighbors_per_node", num_sampled_neighbors_per_node)
    rows, columns = np.empty((2, nodes.count), np.int64)
    c.relabel(_workspace(), nodes, counts, len(counts), bool(disjoint), bool(csc), rows, columns)
    return _tensor(rows, seed), _tensor(columns, seed)


def hetero_relabel_neighborhood(
    node_types: Sequence[str],
    edge_types: Sequence[EdgeType],
    seed_dict: Mapping[str, Tensor],
    sampled_nodes_with_duplicates_dict: Mapping[str, Tensor],
    num_sampled_neighbors_per_node_dict: Mapping[str, Sequence[Sequence[int]]],
    num_nodes_dict: Mapping[str, int],
    batch_dict: Mapping[str, Tensor] | None = None,
    csc: bool = False,
    disjoint: bool = False,
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The same with types. An edge type's key is its three names, joined by two underscores."""
    for name in seed_dict:
        choice("a type of seed_dict", name, list(node_types))
    # Subgraphs number the seeds in the order of their dictionary.
    names = [*seed_dict, *(name for name in node_types if name not in seed_dict)]
    nodes = [
        _relabel_nodes(
            f' of "{name}"',
            num_nodes_dict[name],
            seed_dict.get(name, []),
            sampled_nodes_with_duplicates_dict.get(name, []),
            (batch_dict or {}).get(name) if disjoint else None,
        )
        for name in names
    ]
    keys = ["__".join(edge_type) for edge_type in edge_types]
    by_hop = [list(num_sampled_neighbors_per_node_dict.get(key, [])) for key in keys]
    hops = max(map(len, by_hop), default=0)
    edges, results = [], {}
    for key, (source, _, target), own in zip(keys, edge_types, by_hop, strict=True):
        counts = [_ids(f"the counts of {key}", hop) for hop in own + [[]] * (hops - len(own))]
        flat = np.concatenate([np.empty(0, np.int64), *counts])
        ends = [choice(f"an end of {key}", name, names) for name in (source, target)]
        # Counts that pass the sampled nodes are refused before they are used.
        most = nodes[ends[not csc]].count
        results[key] = np.empty((2, min(int(flat.clip(0, most).sum()), most)), np.int64)
        edges.append(
            _structs.RelabelEdges(
                source=ends[0],
                target=ends[1],
                counts=flat,
                hop_sizes=np.array(list(map(len, counts)), np.uint64),
                rows=results[key][0],
                columns=results[key][1],
            )
        )
    c.relabel_typed(
        _workspace(),
        _structs.array_of(_structs.RelabelNodes, nodes),
        len(nodes),
        _structs.array_of(_structs.RelabelEdges, edges),
        len(edges),
        hops,
        bool(disjoint),
        bool(csc),
    )
    like = next(iter(seed_dict.values()), None)
    rows, columns = (
        {key: _tensor(ends[end], like) for key, ends in results.items()} for end in range(2)
    )
    return rows, columns
