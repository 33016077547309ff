"""What a worker sends and holds in a step: the model of docs/performance beside the counters of
real runs, and what it projects for a graph of 100 million nodes."""

import math
import re
import shutil
from itertools import accumulate
from operator import mul
from pathlib import Path

from bench.support.common import G_NODES, print_table, workload_g
from bench.support.steps import CLASSES, FEATURES, HIDDEN, Sizes, mean_sizes, training
from bench.support.timing import FANOUTS

SEEDS = 256  # of a worker's one slice
DEGREE = 20
HUGE_PAGE = 2 << 20
PARAMETERS = (2 * FEATURES + 1) * HIDDEN + (2 * HIDDEN + 1) * (HIDDEN + CLASSES)
RUNS = {1: [2, 4, 8, 16, 32], 10: [4, 16]}  # worker counts, by multiple of G
PROJECTED = [16, 32, 64, 128, 256, 512, 1024]
# As in src/group/parcels.h and parcels.c.
MOST_DIRECT_WORKERS, DIRECT_BYTES, RELAYED_BYTES = 16, 256 << 10, 4096


def resident_size(buffer: float) -> float:
    """A buffer has half as much again in reserve, and takes huge pages from half of one on."""
    return HUGE_PAGE * math.ceil(buffer / HUGE_PAGE) if 1.5 * buffer >= HUGE_PAGE / 2 else buffer


def buffers(sizes: Sizes, workers: int) -> list[list[float]]:
    """For each exchange of a step, the bytes of the buffers that go to one other worker."""
    most = list(map(mul, sizes.nodes, FANOUTS))
    exchanges = []
    for frontier, most_edges in zip(sizes.nodes, most, strict=False):
        edges = sizes.edges * most_edges / sum(most)
        is_asked = 1 - (1 - 1 / workers) ** frontier
        exchanges.append([8 * frontier / workers + 40 * is_asked])
        exchanges.append([(4 * frontier + 8 * edges) / workers + 8 * is_asked])
    share = sum(sizes.nodes) / workers
    exchanges.append([8 * share, 8 * SEEDS / workers])
    return [*exchanges, [4 * FEATURES * share, 4 * SEEDS / workers]]


def traffic(sizes: Sizes, workers: int) -> tuple[float, float]:
    """Bytes and messages. The butterfly passes a parcel on once for each bit of its distance."""
    peers, is_relayed = workers - 1, workers > MOST_DIRECT_WORKERS
    rounds = peers.bit_length() if is_relayed else peers
    passes = sum(distance.bit_count() for distance in range(workers)) if is_relayed else peers
    room = RELAYED_BYTES if is_relayed else DIRECT_BYTES
    sent, messages = 0.0, 0
    for exchange in buffers(sizes, workers):
        long = [size for size in exchange if size > room]
        sent += passes * (16 + 8 * len(exchange) + sum(exchange) - sum(long)) + peers * sum(long)
        messages += rounds + peers * len(long)
    columns = 4 * PARAMETERS / workers
    if is_relayed and columns <= room:
        return sent + 2 * passes * (8 + columns), messages + 2 * rounds
    return sent + 2 * peers * columns, messages + 2 * peers


def model(sizes: Sizes, nodes: int, workers: int) -> list[float]:
    """Bytes sent, messages sent, private bytes and mapped bytes."""
    sampled, row = sum(sizes.nodes), 4 * FEATURES
    rows = 2 * (workers - 1) * resident_size(row * sampled / workers)
    samples = 2 * (rows + 100 * sampled + 40 * sizes.edges)
    layers = 2 * row * sizes.rows(0) + 16 * HIDDEN * sizes.rows(1)
    private = samples + layers + 64 * PARAMETERS + 40e6
    return [*traffic(sizes, workers), private, nodes * (row + 12 + 8 * DEGREE) / workers + 40e6]


def resident(pids: list[int], kind: str) -> float:
    texts = [Path(f"/proc/{pid}/status").read_text() for pid in pids]
    return 1024 * max(int(re.findall(rf"{kind}:\s*(\d+)", text)[0]) for text in texts)


def counters(graph: Path, workers: int) -> list[float]:
    flags = f"-n {workers} --slices {workers} --batch {SEEDS * workers} --threads 1 --cache 0"
    steps = min(24, 256 // workers)
    with training(graph, f"{flags} --steps {steps} --timeout 600") as run:
        pids = [worker["pid"] for worker in run.await_event("start")[0]["workers"]]
        reached = run.await_event("step", steps // 2)[-1]["step"]
        memory = [resident(pids, kind) for kind in ["RssAnon", "RssFile"]]
        assert reached < steps, "the steps were over before the memory was read"
        sent = run.await_event("traffic")[0]
    return [sent["bytes_per_step"] / workers, sent["messages_per_step"] / workers, *memory]


def shown(values: list[float]) -> list[str]:
    sent, messages, *memory = values
    return [f"{sent / 1e6:.1f}", f"{messages:,.0f}", *(f"{size / 1e6:,.0f}" for size in memory)]


def main() -> None:
    rows = []
    for times, counts in RUNS.items():
        graph, nodes = workload_g(times, parts=max(counts)), times * G_NODES
        sizes = mean_sizes(graph, nodes, SEEDS)
        for workers in counts:
            sides = shown(counters(graph, workers)), shown(model(sizes, nodes, workers))
            pairs = [f"{real} ({modelled})" for real, modelled in zip(*sides, strict=True)]
            rows.append([f"{times} million", str(workers), *pairs])
        shutil.rmtree(graph)
    header = ["MB sent", "Messages", "Private MB", "Mapped MB"]
    print_table(["Nodes", "Workers", *header], rows)

    frontiers = list(map(float, accumulate([SEEDS, *FANOUTS], mul)))
    largest = Sizes(frontiers, sum(frontiers[1:]))
    rows = [[f"{w:,}", *shown(model(largest, 100 * G_NODES, w))] for w in PROJECTED]
    print_table(["Workers", *header], rows)


if __name__ == "__main__":
    main()
