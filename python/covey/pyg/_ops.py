"""pyg-lib's distributed operations, which `torch.ops.pyg` has under the same names.

They compute on the CPU. Tensors on another device are copied from there, and the results to there.
"""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from covey import _structs
from covey._arrays import INT32_MAX, INT64_MAX, Array, checked, choice, integer, optional, view
from covey._caller import Handle
from covey._errors import ArgumentError, RangeError, UnsupportedError
from covey._graph import MAX_NODES, EdgeType, selected
from covey._native import c

_BLOCK_WORDS = 128  # of PyTorch's random words, which pyg-lib takes even if it draws nothing
_local = threading.local()


def _workspace() -> Handle:
    if not hasattr(_local, "workspace"):
        _local.workspace = Handle(None, "workspace_create", c.workspace_destroy, 1)
    workspace: Handle = _local.workspace
    return workspace


def _ids(name: str, values: Any) -> Array:
    return checked(name, values, np.int64, None)


def _first(name: str, values: Any, count: int) -> Array:
    """As in pyg-lib, entries beyond those that are needed are ignored."""
    ids = _ids(name, values)
    if len(ids) < count:
        raise RangeError(f"{name} has {len(ids)} entries, and {count} are needed")
    return ids[:count]


def _tensor(ids: Array, like: Any, copy: bool = False) -> Tensor:
    """With the type of the tensor `like`, and on its device."""
    if not isinstance(like, Tensor):
        return torch.from_numpy(ids.copy() if copy else ids)
    dtype = torch.int64 if like.is_floating_point() else like.dtype  # as an empty one may be
    return torch.from_numpy(ids).to(like.device, dtype, copy=copy)


def _copied(address: int | None, count: int, like: Any) -> Tensor:
    return _tensor(view(address, count), like, copy=True)


def _random_words(count: int) -> Array:
    return torch.randint(-INT64_MAX - 1, INT64_MAX, (count,), device="cpu").numpy()


def _picks(begins: Array, ends: Array, fanout: int, replace: bool) -> tuple[Array, Array]:
    """Uniform draws from runs of indices, end to end, and where each run's draws begin."""
    degrees, most = ends - begins, min(fanout, INT32_MAX + 1)
    counts = most * (degrees > 0) if replace else np.minimum(degrees, most)
    starts = np.concatenate([[0], counts.cumsum()])
    if starts[-1] > INT32_MAX:
        raise RangeError(f"a hop would pass {INT32_MAX} edges; use a smaller num_neighbors")
    runs, picks = (begins, ends, len(begins), fanout, replace), np.empty(starts[-1], np.int64)
    c.py_pick(*runs, _random_words(c.py_words_to_pick(*runs)), picks)
    return picks, starts


def _lists_of(offsets: Array, seeds: Array, edges: int) -> tuple[Array, Array]:
    """Where the seeds' lists begin and end."""
    begins, ends = offsets[selected("seed", seeds, len(offsets) - 1)], offsets[seeds + 1]
    for at in np.flatnonzero((begins < 0) | (ends < begins) | (ends > edges))[:1]:
        raise RangeError(
            f"node {seeds[at]} has the offsets {begins[at]} to {ends[at]}, among {edges} edges"
        )
    return begins, ends


def _hop_edges(graph: Any, mode: Any, fanout: int, frontier: Any, key: int) -> tuple[Array, Array]:
    """The ids of the edges that Covey's own hop takes, and where each seed's begin."""
    hop = _structs.Hop()
    c.sample_hop(_workspace(), graph, mode, fanout, key, frontier, hop)
    edges = view(hop.edge_ids, hop.node_count - hop.seed_count).copy()
    return edges, view(hop.offsets, hop.seed_count + 1) - hop.seed_count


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
    is_weighted = edge_weight is not None
    mode = _structs.DrawMode(
        time=strategy * is_temporal,
        replace=bool(replace) and is_weighted,
        weighted=is_weighted,
        disjoint=bool(disjoint),
        edge_ids=True,
    )
    fanout = integer("num_neighbors", num_neighbors, -INT64_MAX)
    frontier = _structs.Frontier(count=len(seeds), ids=seeds, times=times)
    if is_weighted or fanout < 0:
        key = int(_random_words(_BLOCK_WORDS)[0]) & INT64_MAX
        edges, starts = _hop_edges(graph, mode, fanout, frontier, key)
    elif is_temporal:
        most = fanout if temporal_strategy == "last" else -1
        allowed, bounds = _hop_edges(graph, mode, most, frontier, 0)
        picks, starts = _picks(bounds[:-1], bounds[1:], fanout, bool(replace))
        edges = allowed[picks]
    else:
        edges, starts = _picks(*_lists_of(offsets, seeds, len(neighbors)), fanout, bool(replace))
    nodes = np.concatenate([seeds, neighbors.take(edges)])
    if disjoint:
        numbers = np.arange(len(seeds))
        nodes = np.stack([np.concatenate([numbers, numbers.repeat(np.diff(starts))]), nodes], 1)
    return _tensor(nodes, seed), _tensor(edges, seed), (starts + len(seeds)).tolist()


def _hop(number: int, nodes: Any, edge_ids: Any, offsets: Any) -> Any:
    """Only what the offsets span is read. A part without seeds may give no offsets at all."""
    nodes, edges = _ids(f"node_ids[{number}]", nodes), _ids(f"edge_ids[{number}]", edge_ids)
    starts = _ids(f"cumsum_neighbors_per_node[{number}]", offsets)
    first, last = map(int, starts[[0, -1]]) if len(starts) else (0, 0)
    if not 0 <= first <= last <= min(len(nodes), first + len(edges)):
        raise RangeError(
            f"the offsets of part {number} go from {first} to {last}, which does not fit its "
            f"{len(nodes)} nodes and {len(edges)} edges"
        )
    seeds = max(len(starts) - 1, 0)
    if first != seeds:
        nodes = np.concatenate([np.zeros(seeds, np.int64), nodes[first:last]])
    return _structs.Hop(
        seed_count=seeds,
        node_count=seeds + last - first,
        nodes=nodes,
        offsets=starts + (seeds - first),
        edge_ids=edges,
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
    lists = (node_ids, edge_ids, cumsum_neighbors_per_node)
    if min(map(len, lists)) < integer("num_partitions", num_partitions, 0):
        raise ArgumentError(f"each of the three lists needs an entry per part: {num_partitions}")
    if disjoint and batch is None:
        raise ArgumentError("a disjoint merge needs batch")
    given = zip(range(num_partitions), *lists, strict=False)
    hops = _structs.array_of(_structs.Hop, [_hop(*part) for part in given])
    owners = _ids("partition_ids", partition_ids)
    orders = _first("partition_orders", partition_orders, len(owners))
    subgraphs = _first("batch", batch, len(owners)) if disjoint else None
    merged, like = _structs.Merged(), node_ids[0] if node_ids else None
    c.merge_hops(_workspace(), hops, len(hops), owners, orders, subgraphs, len(owners), merged)
    return (
        _copied(merged.nodes, merged.count, like),
        _copied(merged.edge_ids, merged.count, like),
        _copied(merged.subgraphs, merged.count, like) if disjoint else None,
        view(merged.counts, len(owners)).tolist(),
    )


def _counts(name: str, values: Any) -> Array:
    counts = _ids(name, values)
    for count in counts[counts.view(np.uint64) > INT32_MAX][:1]:
        raise RangeError(f"{name} has a count of {count}")
    return counts


def _local_ids(
    name: str, bound: int, seeds: Any, sampled: Any, count: int, batch: Any, first_subgraph: int = 0
) -> Array:
    """Of the first `count` sampled nodes of a type. A `batch` makes them disjoint, and the seeds
    are then in the subgraphs from `first_subgraph` on."""
    seeds = _ids(f"the seeds{name}", seeds)
    sampled = _first(f"the list of sampled nodes{name}", sampled, count)
    subgraphs = None
    if batch is not None:
        subgraphs = _first(f"the batch{name}", batch, count)
        if first_subgraph:
            subgraphs = np.where(subgraphs < 0, subgraphs, (subgraphs - first_subgraph) % INT32_MAX)
    if not 0 < integer(f"the number of nodes{name}", bound, -INT64_MAX) <= MAX_NODES:
        # pyg-lib takes ids of any size then, and only their being equal matters.
        distinct, ranks = np.unique(np.concatenate([seeds, sampled]), return_inverse=True)
        bound, seeds, sampled = len(distinct), ranks[: len(seeds)], ranks[len(seeds) :]
    nodes = _structs.RelabelNodes(
        id_count=bound,
        seed_count=len(seeds),
        seeds=seeds,
        count=count,
        sampled=sampled,
        subgraphs=subgraphs,
    )
    rows, local = np.empty(count, np.int64), np.empty(count, np.int64)
    c.relabel(
        _workspace(), nodes, np.array([count]), count > 0, batch is not None, False, rows, local
    )
    return local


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
    if disjoint and batch is None:
        raise ArgumentError("a disjoint relabel needs batch")
    counts = _counts("num_sampled_neighbors_per_node", num_sampled_neighbors_per_node)
    sampled = (sampled_nodes_with_duplicates, int(counts.sum()), batch if disjoint else None)
    columns = _tensor(_local_ids("", num_nodes, seed, *sampled), seed)
    rows = _tensor(np.arange(len(counts)).repeat(counts), seed)
    return (columns, rows) if csc else (rows, columns)


class _Run(NamedTuple):
    """One hop of one edge type."""

    key: str
    first_node: int  # the local id that the first count belongs to
    counts: Array
    neighbor_type: str
    places: slice  # among that type's sampled nodes


def _runs_of(edge_types: list[EdgeType], counts: Mapping[str, Any], csc: bool) -> list[_Run]:
    """By hop and then by edge type. A node type's counts belong to its local nodes in turn: a hop
    goes on after the longest list of the hop before."""
    keys = ["__".join(edge_type) for edge_type in edge_types]
    expanded: Counter[str] = Counter()
    consumed: Counter[str] = Counter()
    runs = []
    for hop in zip_longest(*(counts.get(key, []) for key in keys), fillvalue=[]):
        firsts = expanded.copy()
        for key, edge_type, given in zip(keys, edge_types, hop, strict=True):
            owner, neighbor = edge_type[::-2] if csc else edge_type[::2]
            own, first = _counts(f"the list of {key}", given), consumed[neighbor]
            consumed[neighbor] += int(own.sum())
            expanded[owner] = max(expanded[owner], firsts[owner] + len(own))
            runs.append(_Run(key, firsts[owner], own, neighbor, slice(first, consumed[neighbor])))
    return runs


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
    for source, name, target in edge_types:
        for end in (source, target):
            choice(f"an end of {name}", end, list(node_types))
    if disjoint and batch_dict is None:
        raise ArgumentError("a disjoint relabel needs batch_dict")
    runs = _runs_of(list(edge_types), num_sampled_neighbors_per_node_dict, bool(csc))
    totals = {run.neighbor_type: run.places.stop for run in runs}
    local, seeds_before, none = {}, 0, torch.empty(0, dtype=torch.int64, device="cpu")
    # Subgraphs number the seeds in the order of their dictionary.
    for name in dict.fromkeys([*seed_dict, *node_types]):
        seeds = seed_dict.get(name, none)
        sampled = sampled_nodes_with_duplicates_dict.get(name, none)
        batch = (batch_dict or {}).get(name, none) if disjoint else None
        local[name] = _local_ids(
            f' of "{name}"',
            num_nodes_dict[name],
            seeds,
            sampled,
            totals.get(name, 0),
            batch,
            seeds_before,
        )
        seeds_before += len(seeds)
    ends = {"__".join(edge_type): [np.empty((2, 0), np.int64)] for edge_type in edge_types}
    for run in runs:
        owners = (run.first_node + np.arange(len(run.counts))).repeat(run.counts)
        ends[run.key].append(np.stack([owners, local[run.neighbor_type][run.places]]))
    like = next(iter(seed_dict.values()), None)
    joined = {key: _tensor(np.concatenate(pieces, 1), like) for key, pieces in ends.items()}
    rows, columns = ({key: pair[end] for key, pair in joined.items()} for end in range(2))
    return (columns, rows) if csc else (rows, columns)
