"""Whole batches of workload G on a GPU: sampled there, or sampled on the CPU and moved."""

import copy
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

import covey
from bench.peers.pyg_loader import whole_graph
from bench.support.common import print_table, processor, workload_g
from bench.support.timing import FANOUTS
from covey.pyg import NeighborLoader

WARM_UP, SECONDS, TURNS = 10, 0.4, 3
# The lists and the labels take 332 MB, which leaves room for a quarter of the features.
CAP_MEGABYTES = 433


def loader(graph: Any, **options: Any) -> Any:
    return NeighborLoader(graph, FANOUTS, batch_size=1024, shuffle=True, seed=0, **options)


def endless(batches: Any) -> Iterator[Any]:
    while True:
        yield from batches


def rate(batches: Iterator[Any]) -> float:
    """Batches a second, until the last is whole on the GPU."""
    for batch in itertools.islice(batches, WARM_UP):
        assert batch.x.is_cuda and batch.x.shape == (len(batch.y), 100)
    torch.cuda.synchronize()
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        next(batches)
        count += 1
    torch.cuda.synchronize()
    return count / (time.perf_counter() - began)


def check_same(ours: Any, theirs: Any) -> None:
    found, expected = next(iter(ours)), next(iter(theirs))
    for name in ["n_id", "e_id", "edge_index", "x", "y"]:
        assert torch.equal(found[name], expected[name]), name


def main() -> None:
    folder = workload_g()
    stored, data = covey.Graph(folder), whole_graph(folder)
    resident = copy.copy(data).to("cuda", "x", "y")
    moves: dict[str, Callable[[Any], Any]] = {
        "plain": lambda batch: batch.to("cuda", non_blocking=True),
        "pinned": lambda batch: batch.pin_memory().to("cuda", non_blocking=True),
    }
    on_cpu = {
        "stored": loader(stored, transform=moves["plain"]),
        "stored; each batch pinned first": loader(stored, transform=moves["pinned"]),
        "`Data`, `x` and `y` on the GPU": loader(resident, transform=moves["plain"]),
    }
    on_gpu = {
        "stored": loader(stored, device="cuda"),
        f"stored; {CAP_MEGABYTES} MB on the GPU": loader(
            stored, device="cuda", device_bytes=CAP_MEGABYTES * 10**6
        ),
        "stored; all pinned": loader(stored, device="cuda", device_bytes=0),
        "`Data`, `x` and `y` on the GPU": loader(resident, device="cuda"),
        "`Data` in main memory": loader(data, device="cuda"),
    }
    check_same(on_gpu["stored"], on_cpu["stored"])
    check_same(on_gpu["`Data` in main memory"], on_cpu["`Data`, `x` and `y` on the GPU"])
    sides = {("CPU", name): one for name, one in on_cpu.items()}
    sides |= {("GPU", name): one for name, one in on_gpu.items()}
    turns = [{key: rate(endless(one)) for key, one in sides.items()} for _ in range(TURNS)]
    rates = {key: sorted(turn[key] for turn in turns) for key in sides}
    best = max(statistics.median(rates["CPU", name]) for name in on_cpu)
    print(f"{torch.cuda.get_device_name()}; {processor()}\n")
    rows = []
    for key, found in rates.items():
        median = statistics.median(found)
        spread = f"{found[0]:.0f} to {found[-1]:.0f}"
        rows.append([*key, f"{median:.0f}", spread, f"{median / best:.1f}"])
    print_table(["Sampled on", "Graph", "Batches a second", "Range", "To the CPU's best"], rows)


if __name__ == "__main__":
    main()
