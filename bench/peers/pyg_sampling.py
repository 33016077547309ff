"""sampling.py's comparisons with pyg-lib, on workload G and on variants of it."""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pyg_lib
import torch

from bench.support.common import fresh
from bench.support.graph_calls import Sampler, Steps, write_graph
from bench.support.stored_graph import Array, StoredGraph
from bench.support.timing import FANOUTS, rates, seed_batches
from covey._arrays import view

OWNERS = 4
TYPED_FANOUTS = [8, 5, 3]
LATEST = 10**9


def tensors(graph: StoredGraph, edge_type: int = 0) -> dict[str, Any]:
    return {name: torch.from_numpy(array).clone() for name, array in graph.lists(edge_type).items()}


def three_steps(lists: dict[str, Array]) -> dict[str, float]:
    """Both sides get the same frontiers, already dealt to the owners, in their own types."""
    offsets, neighbors = (
        torch.from_numpy(lists[name]).clone() for name in ["offsets", "neighbors"]
    )
    steps = Steps(offsets.numpy(), neighbors.numpy(), OWNERS)
    batches = seed_batches(len(offsets) - 1, 8)
    plans = {}
    for seeds in batches:
        _, _, nodes, _, added, _ = pyg_lib.sampler.neighbor_sample(
            offsets, neighbors, torch.from_numpy(seeds), FANOUTS
        )
        plan = []
        for frontier in np.split(nodes.numpy(), np.cumsum(added))[: len(FANOUTS)]:
            owners, orders = frontier % OWNERS, np.empty_like(frontier)
            for owner in range(OWNERS):
                orders[owners == owner] = np.arange(np.sum(owners == owner))
            shares = [frontier[owners == owner] for owner in range(OWNERS)]
            plan.append((shares, owners, orders, owners.tolist(), orders.tolist()))
        plans[seeds[0]] = plan

    def peer(seeds: Array) -> int:
        sampled, counts = [], []
        for fanout, (shares, _, _, owners, orders) in zip(FANOUTS, plans[seeds[0]], strict=True):
            hops = [
                torch.ops.pyg.dist_neighbor_sample(
                    offsets, neighbors, torch.from_numpy(share), fanout
                )
                for share in shares
            ]
            columns = map(list, zip(*hops, strict=True))
            merged = torch.ops.pyg.merge_sampler_outputs(
                *columns, owners, orders, OWNERS, fanout, None, False
            )
            sampled.append(merged[0])
            counts += merged[3]
        rows, _ = torch.ops.pyg.relabel_neighborhood(
            torch.from_numpy(seeds), torch.cat(sampled), counts, len(offsets) - 1
        )
        return len(rows)

    def covey(seeds: Array) -> int:
        sampled, counts = [], []
        for fanout, (shares, owners, orders, _, _) in zip(FANOUTS, plans[seeds[0]], strict=True):
            for owner, share in enumerate(shares):
                steps.sample(owner, share, fanout)
            merged = steps.merge(owners, orders)
            sampled.append(view(merged.nodes, merged.count).copy())
            counts.append(view(merged.counts, len(owners)).copy())
        return int(steps.relabel(seeds, np.concatenate(sampled), np.concatenate(counts)).shape[1])

    return rates(batches, {"peer": peer, "covey": covey})


def one_type(
    folder: Path, time: str | None = None, weighted: bool = False, count: int = 8
) -> dict[str, float]:
    lists = tensors(StoredGraph(folder))
    sampler = Sampler(folder, [FANOUTS], time, weighted=weighted)
    times = np.random.default_rng(1).integers(LATEST // 2, LATEST, 1024)
    options: dict[str, Any] = {"edge_weight": lists["weights"]} if weighted else {}
    if time:
        options = {
            "edge_time": lists["times"],
            "seed_time": torch.from_numpy(times),
            "disjoint": True,
            "temporal_strategy": time,
        }

    def peer(seeds: Array) -> int:
        inputs = [lists["offsets"], lists["neighbors"], torch.from_numpy(seeds), FANOUTS]
        return len(
            pyg_lib.sampler.neighbor_sample(*inputs, csc=True, return_edge_id=False, **options)[0]
        )

    def covey(seeds: Array) -> int:
        sampler.sample(seeds, times=times if time else None)
        return int(sampler.edges().count)

    return rates(seed_batches(len(lists["offsets"]) - 1, count), {"peer": peer, "covey": covey})


def two_types(sources: Array, targets: Array, nodes: int) -> dict[str, float]:
    """Even and odd nodes are two types, which makes four types of edge."""
    folder = fresh("G-typed")
    ends = [(0, 0), (0, 1), (1, 0), (1, 1)]
    edges = []
    for source, target in ends:
        kept = (sources % 2 == source) & (targets % 2 == target)
        arrays = {"sources": sources[kept] // 2, "targets": targets[kept] // 2}
        edges.append({"source": source, "target": target, "count": int(kept.sum()), **arrays})
    write_graph(folder, [{"name": name, "count": nodes // 2} for name in [b"even", b"odd"]], edges)
    names = [(f"n{source}", "to", f"n{target}") for source, target in ends]
    lists = [tensors(StoredGraph(folder), edge_type) for edge_type in range(len(ends))]
    inputs = [
        {name: own[key] for name, own in zip(names, lists, strict=True)}
        for key in ["offsets", "neighbors"]
    ]
    sampler = Sampler(folder, len(ends) * [TYPED_FANOUTS])

    def peer(seeds: Array) -> int:
        wanted = [{"n0": torch.from_numpy(seeds)}, dict.fromkeys(names, TYPED_FANOUTS)]
        rows = pyg_lib.sampler.hetero_neighbor_sample(
            *inputs, *wanted, csc=True, return_edge_id=False
        )[0]
        return sum(map(len, rows.values()))

    def covey(seeds: Array) -> int:
        sampler.sample(seeds)
        return sum(sampler.edges(edge_type).count for edge_type in range(len(ends)))

    return rates(seed_batches(nodes // 2, 8), {"peer": peer, "covey": covey})


def main(folder: Path) -> None:
    torch.set_num_threads(1)
    lists = StoredGraph(folder).lists()
    nodes, sources = len(lists["offsets"]) - 1, lists["neighbors"]
    targets = np.repeat(np.arange(nodes), np.diff(lists["offsets"]))
    draw = np.random.default_rng(2)
    rich = fresh("G-timed")
    extras = {
        "times": draw.integers(0, LATEST, len(sources)),
        "weights": draw.random(len(sources), dtype=np.float32),
    }
    write_graph(
        rich,
        [{"count": nodes}],
        [{"count": len(sources), "sources": sources, "targets": targets, **extras}],
    )
    found = {
        "One hop, merge, relabel": three_steps(lists),
        "Heterogeneous": two_types(sources, targets, nodes),
        "Temporal, uniform": one_type(rich, "uniform"),
        "Temporal, last": one_type(rich, "last"),
        "Weighted": one_type(rich, weighted=True, count=2),
    }
    print(
        json.dumps([[name, "pyg-lib", rate["peer"], rate["covey"]] for name, rate in found.items()])
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
