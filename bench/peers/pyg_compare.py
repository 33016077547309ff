"""compare_pyg.py's cases. pyg-lib's lists are built from the raw files, not by Covey."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyg_lib
import torch

from bench.support.common import covey, data, fresh
from bench.support.graph_calls import Sampler, write_graph
from bench.support.stored_graph import Array
from covey import pyg
from covey._arrays import view

Result = tuple[str, int, bool]
draw = np.random.default_rng(0)


@dataclass
class EdgeType:
    name: tuple[str, str, str]
    sources: Array
    targets: Array
    times: Array | None = None

    def lists(self, nodes: dict[str, int], out: bool = False) -> tuple[Any, Any, Array]:
        """Offsets, neighbours, and each entry's edge id."""
        owners, others = (self.sources, self.targets) if out else (self.targets, self.sources)
        order = np.lexsort([owners] if self.times is None else [self.times, owners])
        offsets = np.searchsorted(owners[order], np.arange(nodes[self.name[0 if out else 2]] + 1))
        return torch.from_numpy(offsets), torch.from_numpy(others[order]), order


@dataclass
class Graph:
    folder: Path
    nodes: dict[str, int]
    edges: list[EdgeType]
    node_times: Array | None = None


def same(pairs: list[tuple[Any, Any]]) -> bool:
    return all(np.array_equal(ours, theirs) for ours, theirs in pairs)


def owners_of(edges: Any) -> Array:
    return np.repeat(np.arange(edges.expanded), np.diff(view(edges.offsets, edges.expanded + 1)))


def compare(
    graph: Graph, seeds: Array, fanouts: list[list[int]], times: Array | None = None, **mode: Any
) -> tuple[int, bool]:
    """The seeds are of the first node type."""
    sampler = Sampler(graph.folder, fanouts, edge_ids=True, **mode)
    sampler.sample(seeds, times=times)
    out, disjoint, seed_type = (
        mode.get("out_edges", False),
        "disjoint" in mode or "time" in mode,
        next(iter(graph.nodes)),
    )
    lists = {edges.name: edges.lists(graph.nodes, out) for edges in graph.edges}
    options: dict[str, Any] = {"csc": not out, "disjoint": disjoint}
    if times is not None:
        options["seed_time_dict"] = {
            seed_type: torch.from_numpy(times - mode.get("strictly_before", 0))
        }
    if "time" in mode:
        options["temporal_strategy"] = mode["time"]
    if "time" in mode and graph.node_times is not None:
        options["node_time_dict"] = {seed_type: torch.from_numpy(graph.node_times)}
    elif "time" in mode:
        options["edge_time_dict"] = {
            e.name: torch.tensor(e.times)[lists[e.name][2]] for e in graph.edges
        }
    rows, columns, nodes, ids, node_counts, edge_counts = pyg_lib.sampler.hetero_neighbor_sample(
        *({name: own[i] for name, own in lists.items()} for i in range(2)),
        {seed_type: torch.from_numpy(seeds)},
        dict(zip(lists, fanouts, strict=True)),
        **options,
    )
    hops, pairs = len(fanouts[0]), []
    for index, name in enumerate(graph.nodes):
        ours = sampler.nodes(index)
        found = view(ours.ids, ours.count)
        if disjoint:
            found = np.stack([view(ours.subgraphs, ours.count, np.int32), found], axis=1)
        pairs += [(found, nodes[name]), (view(ours.hop_counts, hops + 1), node_counts[name])]
    for index, (key, (_, _, order)) in enumerate(lists.items()):
        ours = sampler.edges(index)
        pairs += [
            (owners_of(ours), (rows if out else columns)[key]),
            (view(ours.neighbors, ours.count, np.int32), (columns if out else rows)[key]),
            (view(ours.ids, ours.count), order[ids[key].numpy()]),
            (view(ours.hop_counts, hops), edge_counts[key]),
        ]
    return sum(map(len, rows.values())), same(pairs)


def compare_induced(graph: Graph, seeds: Array) -> tuple[int, bool]:
    sampler = Sampler(graph.folder, [[2, 2]], induced=True, edge_ids=True)
    sampler.sample(seeds)
    offsets, neighbors, order = graph.edges[0].lists(graph.nodes)
    nodes, ours = torch.tensor(view(sampler.nodes().ids, sampler.nodes().count)), sampler.edges()
    theirs = pyg_lib.sampler.subgraph(offsets, neighbors, nodes)
    found = [
        view(ours.offsets, ours.expanded + 1),
        view(ours.neighbors, ours.count, np.int32),
    ]
    return ours.count, same(
        [*zip(found, theirs, strict=False), (view(ours.ids, ours.count), order[theirs[2]])]
    )


def both(name: str, pairs: list[tuple[Any, Any]], *arguments: Any) -> Any:
    """Calls an operation on both sides, adds their results to `pairs`, and returns pyg-lib's."""
    ours, theirs = (getattr(side, name)(*arguments) for side in (pyg, torch.ops.pyg))
    for own, other in zip(ours, theirs, strict=True):
        pairs += [(own[key], other[key]) for key in other] if type(own) is dict else [(own, other)]
    return theirs


def compare_steps(graph: Graph, seeds: Array, disjoint: bool) -> tuple[int, bool]:
    offsets, neighbors, _ = graph.edges[0].lists(graph.nodes)
    pairs: list[tuple[Any, Any]] = []
    owners, orders, hops = seeds % 3, np.zeros_like(seeds), []
    for owner in range(3):
        share = torch.from_numpy(seeds[owners == owner])
        orders[owners == owner] = np.arange(len(share))
        hops.append(both("dist_neighbor_sample", pairs, offsets, neighbors, share, -1))
    batch = torch.arange(len(seeds)) if disjoint else None
    items = [*map(list, zip(*hops, strict=True)), owners.tolist(), orders.tolist()]
    nodes, _, batch, counts = both("merge_sampler_outputs", pairs, *items, 3, -1, batch, disjoint)
    for csc in [False, True]:
        inputs = [torch.from_numpy(seeds), nodes, counts, len(offsets) - 1]
        both("relabel_neighborhood", pairs, *inputs, batch, csc, disjoint)
    return len(nodes), same(pairs)


def compare_typed_relabel(graph: Graph, seeds: Array) -> tuple[int, bool]:
    """Two hops of all in-neighbours, laid out as a distributed sampler would have merged them."""
    types = list(graph.nodes)
    known: dict[str, dict[int, None]] = {name: {} for name in types} | {
        types[0]: dict.fromkeys(seeds.tolist())
    }
    sampled: dict[str, list[int]] = {name: [] for name in types}
    counts: dict[Any, list[list[int]]] = {edges.name: [] for edges in graph.edges}
    expanded = dict.fromkeys(types, 0)
    for _ in range(2):
        frontiers = {name: list(known[name])[expanded[name] :] for name in types}
        expanded = {name: len(known[name]) for name in types}
        for edges in graph.edges:
            offsets, neighbors, _ = edges.lists(graph.nodes)
            found = [
                neighbors[offsets[node] : offsets[node + 1]].tolist()
                for node in frontiers[edges.name[2]]
            ]
            counts[edges.name].append(list(map(len, found)))
            for run in found:
                sampled[edges.name[0]] += run
                known[edges.name[0]] |= dict.fromkeys(run)
    pairs: list[tuple[Any, Any]] = []
    rows, _ = both(
        "hetero_relabel_neighborhood", pairs, types, list(counts),
        {types[0]: torch.from_numpy(seeds)},
        {name: torch.tensor(own, dtype=torch.int64) for name, own in sampled.items()},
        {"__".join(name): own for name, own in counts.items()}, graph.nodes, None, True, False,
    )  # fmt: skip
    return sum(map(len, rows.values())), same(pairs)


def cora_cases() -> Iterator[Result]:
    path, folder = data("cora") / "cora.cites", fresh("cora-directed")
    covey("import", "--edges", path, "--out", folder)
    raw = np.loadtxt(path, dtype=np.int64)
    sources, targets = np.searchsorted(np.unique(raw), raw).T.copy()
    graph = Graph(folder, {"node": 2708}, [EdgeType(("node", "edge", "node"), sources, targets)])
    seeds = draw.permutation(2708)[:200].copy()
    yield "Cora, all in-edges, 3 hops", *compare(graph, seeds, [[-1, -1, -1]])
    yield "Cora, all out-edges, 3 hops", *compare(graph, seeds, [[-1, -1, -1]], out_edges=True)
    yield "Cora, fan-out above every degree", *compare(graph, seeds, [[500, 500]], out_edges=True)
    yield "Cora, fan-out 0 after the first hop", *compare(graph, seeds, [[-1, 0, -1]])
    yield "Cora, disjoint", *compare(graph, seeds, [[-1, -1]], disjoint=True)
    yield "Cora, induced subgraph", *compare_induced(graph, seeds)
    yield "Cora, one hop, merge, relabel", *compare_steps(graph, seeds, False)
    yield "Cora, one hop, merge, relabel, disjoint", *compare_steps(graph, seeds, True)

    # Cora has no times, so its nodes are given random ones.
    times = draw.integers(0, 30, 2708) + 2**40
    edges = [EdgeType(("node", "edge", "node"), sources, targets, times[sources])]
    graph = Graph(fresh("cora-timed"), graph.nodes, edges, times)
    write_graph(
        graph.folder,
        [{"count": 2708, "times": times}],
        [{"count": len(sources), "sources": sources, "targets": targets}],
    )
    yield "Cora, node times, the seeds' own", *compare(graph, seeds, [[-1, -1]], time="uniform")
    yield (
        "Cora, node times, last 2",
        *compare(graph, seeds, [[2, 2]], times[seeds] + 5, time="last"),
    )


def movielens_cases() -> Iterator[Result]:
    source, folder = data("ml-latest-small"), fresh("movielens")
    files = {"ratings": source / "ratings.csv.gz", "tags": source / "tags.csv"}
    covey(
        "import",
        "--edges",
        files["ratings"],
        "--edges",
        files["tags"],
        "--nodes",
        source / "movies.csv",
        "--undirected",
        "--out",
        folder,
    )
    read: dict[str, Any] = {
        "delimiter": ",",
        "quotechar": '"',
        "skiprows": 1,
        "dtype": np.int64,
        "comments": None,
        "encoding": "utf-8",
    }
    movies = np.sort(np.loadtxt(source / "movies.csv", usecols=0, **read))
    edges = []
    for name, path in files.items():
        users, films, times = np.loadtxt(path, usecols=(0, 1, 3), **read).T.copy()
        edges.append(
            EdgeType(
                ("user", name, "movie"), users - 1, np.array(np.searchsorted(movies, films)), times
            )
        )
    edges += [
        EdgeType(("movie", f"rev_{e.name[1]}", "user"), e.targets, e.sources, e.times)
        for e in edges
    ]
    graph = Graph(folder, {"user": 610, "movie": len(movies)}, edges)
    # The times of real ratings, so that "at most" and "strictly before" differ.
    rated = draw.permutation(np.unique(edges[0].sources, return_index=True)[1])[:40]
    seeds, times = edges[0].sources[rated], np.array(edges[0].times)[rated]
    everything, latest = 4 * [[-1, -1]], [[5, 4, 3], [2, 2, 2], [6, 5, 4], [1, 0, 1]]
    yield "MovieLens, all in-edges", *compare(graph, seeds, everything)
    yield "MovieLens, all out-edges", *compare(graph, seeds, everything, out_edges=True)
    yield "MovieLens, fan-out by type", *compare(graph, seeds, [[0, 0], [0, -1], [-1, 0], [0, 0]])
    yield "MovieLens, disjoint", *compare(graph, seeds, everything, disjoint=True)
    yield "MovieLens, edge times, all", *compare(graph, seeds, everything, times, time="uniform")
    yield "MovieLens, edge times, last", *compare(graph, seeds, latest, times, time="last")
    yield (
        "MovieLens, last, strictly before",
        *compare(graph, seeds, latest, times, time="last", strictly_before=True),
    )
    yield "MovieLens, relabel with types", *compare_typed_relabel(graph, seeds)


if __name__ == "__main__":
    print(json.dumps([*cora_cases(), *movielens_cases()]))
