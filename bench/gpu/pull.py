"""A pull on one worker, as a program calls it, against `index_select` on the same GPU.

Each figure is a median over rounds that take turns. A round is a run of calls, with ids that
differ from call to call, timed from an idle GPU until it is idle again. "One call" is such a round
with a single call. Bandwidth counts each row as read once and written once.
"""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor

from covey.dgl import NDArrayPartition, sparse_all_to_all_pull
from covey.torch._gpu_rows import require_gpu

ROUNDS, CALLS, ID_SETS = 15, 96, 8
# Rows, floats in a row, ids, and whether those follow Zipf's law.
WORKLOADS = {
    "S, uniform": (1_000_000, 128, 100_000, False),
    "S, Zipf": (1_000_000, 128, 100_000, True),
    "G's features": (1_000_000, 100, 300_000, False),
    "large": (10_000_000, 128, 1_000_000, False),
}


def draw_ids(rows: int, count: int, is_zipf: bool) -> Tensor:
    if not is_zipf:
        return torch.randint(rows, (count,), device="cuda")
    weights = 1 / torch.arange(1, rows + 1, device="cuda", dtype=torch.float64)
    return torch.randperm(rows, device="cuda")[torch.multinomial(weights, count, replacement=True)]


def seconds_per_call(fetch: Callable[[Tensor], Tensor], ids: list[Tensor]) -> float:
    torch.cuda.synchronize()
    began = time.perf_counter()
    for some in ids:
        fetch(some)
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / len(ids)


def measure(name: str, rows: int, width: int, count: int, is_zipf: bool) -> None:
    table, partition = torch.randn(rows, width, device="cuda"), NDArrayPartition(rows, 1)
    ids = [draw_ids(rows, count, is_zipf) for _ in range(ID_SETS)]
    ways: list[Callable[[Tensor], Tensor]] = [
        lambda some: sparse_all_to_all_pull(some, table, partition),
        lambda some: table.index_select(0, some),
    ]
    if not ways[0](ids[0]).equal(ways[1](ids[0])):
        raise SystemExit(f"{name}: the pull gives other rows than index_select")
    for label, calls, rounds in [("in a run", CALLS, ROUNDS), ("one call", 1, ROUNDS * ID_SETS)]:
        times = [
            [
                seconds_per_call(way, [ids[(turn + i) % ID_SETS] for i in range(calls)])
                for way in ways
            ]
            for turn in range(rounds)
        ]
        ours, theirs = map(statistics.median, zip(*times, strict=True))
        gigabytes = 2 * count * width * 4 / 1e9
        print(
            f"| {name}, {label} | {ours * 1e6:.1f} | {theirs * 1e6:.1f} | {gigabytes / ours:.0f} "
            f"| {gigabytes / theirs:.0f} | {theirs / ours:.0%} |",
            flush=True,
        )


def main() -> None:
    require_gpu("cuda")
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print("| Workload | Pull, us | index_select, us | Pull, GB/s | index_select, GB/s | Share |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name, workload in WORKLOADS.items():
        measure(name, *workload)


if __name__ == "__main__":
    main()
