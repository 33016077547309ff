"""One of two workers on workload S: DGL's exchange on Gloo, and Covey's, in the same processes."""

import json
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from bench.support.row_calls import Exchanger, Group

ROWS = 1_000_000
WIDTH = 128
IDS = 100_000
WORKERS = 2
BATCHES = 12
WARM_UP = 2


def swap(values: Any, sent: list[int], received: list[int]) -> Any:
    result = torch.empty((sum(received), *values.shape[1:]), dtype=values.dtype)
    dist.all_to_all_single(result, values, received, sent)
    return result


def route(ids: Any) -> tuple[Any, list[int], list[int]]:
    """Sorting bytes is the fastest stable sort by owner that torch has."""
    owners = (ids % WORKERS).to(torch.uint8)
    counts = torch.bincount(owners, minlength=WORKERS)
    received = swap(counts, [1] * WORKERS, [1] * WORKERS)
    return torch.argsort(owners, stable=True), counts.tolist(), received.tolist()


def gloo_pull(shard: Any, ids: Any, deduplicate: bool) -> Any:
    places = None
    if deduplicate:
        ids, places = torch.unique(ids, return_inverse=True)
    order, sent, received = route(ids)
    wanted = swap(ids[order], sent, received)
    rows = swap(shard.index_select(0, wanted // WORKERS), received, sent)
    back = torch.empty_like(order)
    back[order] = torch.arange(len(order))
    return rows.index_select(0, back if places is None else back[places])


def gloo_push(rows: Any, ids: Any) -> tuple[Any, Any]:
    order, sent, received = route(ids)
    return swap(ids[order], sent, received), swap(rows.index_select(0, order), sent, received)


def milliseconds(
    group: Group, batches: list[Any], sides: dict[str, Callable[[Any], object]]
) -> dict[str, float]:
    """The slower worker's time, as the median over three turns of all the batches."""
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(3):
        for name, exchange in sides.items():
            for index, ids in enumerate(batches):
                group.barrier()
                began = time.perf_counter()
                exchange(ids)
                if index >= WARM_UP:
                    seconds[name].append(time.perf_counter() - began)
    return {name: 1000 * float(np.median(group.slowest(seconds[name]))) for name in sides}


def main() -> None:
    group = Group()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = f"file://{os.environ['COVEY_RUN_FOLDER']}/gloo"
    dist.init_process_group("gloo", init_method=store, rank=group.rank, world_size=WORKERS)
    exchanger = Exchanger(group, ROWS)
    torch.manual_seed(group.rank)
    shard = torch.rand(ROWS // WORKERS, WIDTH)
    values = torch.rand(IDS, WIDTH)
    random = np.random.default_rng(group.rank)
    weights = 1 / np.arange(1, ROWS + 1)
    by_rank = np.random.default_rng(99).permutation(ROWS)
    uniform = [torch.from_numpy(random.integers(ROWS, size=IDS)) for _ in range(BATCHES)]
    zipf = list(torch.from_numpy(random.choice(by_rank, (BATCHES, IDS), p=weights / weights.sum())))

    def covey_pull(ids: Any) -> Any:
        rows = torch.empty(IDS, WIDTH)
        exchanger.pull(shard.numpy(), ids.numpy(), rows.numpy())
        return rows

    def covey_push(ids: Any) -> Any:
        return exchanger.push(ids.numpy(), values.numpy())

    pulls: dict[str, Callable[[Any], Any]] = {
        "gloo": partial(gloo_pull, shard, deduplicate=False),
        "gloo, deduplicated": partial(gloo_pull, shard, deduplicate=True),
        "covey": covey_pull,
    }
    for ids in [uniform[0], zipf[0]]:
        assert all(torch.equal(pull(ids), covey_pull(ids)) for pull in pulls.values())
        assert all(map(np.array_equal, gloo_push(values, ids), covey_push(ids)))
    pushes: dict[str, Callable[[Any], object]] = {
        "gloo": partial(gloo_push, values),
        "covey": covey_push,
    }
    results = {
        "Pull, uniform": milliseconds(group, uniform, pulls),
        "Pull, Zipf": milliseconds(group, zipf, pulls),
        "Push, uniform": milliseconds(group, uniform, pushes),
    }
    if group.rank == 0:
        print(json.dumps(results))
    dist.destroy_process_group()
    group.finish()


if __name__ == "__main__":
    main()
