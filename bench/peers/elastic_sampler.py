"""One case of elastic_sampler.py. It runs in Horovod's Python 3.9 too."""

import importlib
import itertools
import json
import resource
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

BATCH = 32


def seconds(work: Callable[[], object]) -> float:
    """The median of 201 calls, or of as many as fit into 20 seconds."""
    taken: list[float] = []
    while len(taken) < 201 and sum(taken) < 20:
        began = time.perf_counter()
        work()
        taken.append(time.perf_counter() - began)
    return statistics.median(taken)


def peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def horovod_style(hvd: Any, samples: int) -> tuple[float, float]:
    hvd.init()
    sampler = hvd.elastic.ElasticSampler(range(samples))
    state = hvd.elastic.TorchState(sampler=sampler)
    state.sync()
    numbers = itertools.count()

    def reset() -> None:
        state.restore()
        assert len(list(itertools.islice(sampler, BATCH))) == BATCH

    def commit() -> None:
        sampler.record_batch(next(numbers), BATCH)
        state.commit()

    return seconds(reset), seconds(commit)


def covey_style(covey: Any, samples: int) -> tuple[float, float]:
    sampler = covey.BatchSampler(samples, BATCH)
    state = covey.State(sampler=sampler)
    state.sync()

    def reset() -> None:
        state.restore()
        assert len(next(sampler.indices())) == BATCH

    reset_seconds, batches = seconds(reset), sampler.indices()
    return reset_seconds, seconds(lambda: (next(batches), state.commit()))


def main(name: str, samples: int) -> None:
    torch.set_num_threads(1)
    is_own = name == "covey.BatchSampler"
    module = importlib.import_module("covey" if is_own else name)
    module.init()
    before = peak_bytes()
    found = (covey_style if is_own else horovod_style)(module, samples)
    print(json.dumps([*found, peak_bytes() - before]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
