"""The workload of bench/elastic/goodput.py: a model that counts the samples it was trained on.

The counts are a parameter. A sample reaches its count through the gradient, the exchange between
the workers and the optimiser's step, so the counts are rolled back, saved and healed exactly as the
weights are.
"""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

WORKERS = 4
SLICES = 12
SLICE_SAMPLES = 4
SLICE_SECONDS = 0.05
BATCH = SLICES * SLICE_SAMPLES
PARAMETERS = 2_500_000
WIDTH = 1000
# The counts are part of the parameters, and leave at least half of those to the weights.
MOST_SAMPLES = PARAMETERS // 2


class Tally(NamedTuple):
    """What one worker's model held after a step."""

    time: float
    pid: int
    rank: int
    step: int
    distinct: int
    lost: int
    repeated: int


class CountingModel(torch.nn.Module):
    def __init__(self, samples: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(WIDTH, (PARAMETERS - samples) // WIDTH, bias=False)
        self.counts = torch.nn.Parameter(torch.zeros(samples))

    def forward(self, ids: Tensor) -> Tensor:
        """Returns the mean loss of one slice."""
        time.sleep(SLICE_SECONDS)
        features = torch.sin(ids[:, None] + torch.arange(WIDTH))
        loss: Tensor = self.layer(features).square().mean() - self.counts[ids].mean()
        return loss

    def optimizer(self) -> torch.optim.Optimizer:
        groups = [{"params": [self.layer.weight], "lr": 0.01}, {"params": [self.counts], "lr": 1}]
        return torch.optim.SGD(groups)

    def round_counts(self, averaged: int) -> None:
        """Makes the next step add 1 for each use of a sample, in a mean over `averaged` of them."""
        assert self.counts.grad is not None
        self.counts.grad.mul_(averaged).round_()

    def write_tally(self, folder: Path, rank: int, step: int) -> None:
        """Call it once the step is committed."""
        # A column is the shard that a DistributedSampler gives one worker, in the order served.
        counts = self.counts.detach().numpy().reshape(-1, WORKERS)
        shards = [shard.nonzero()[0] for shard in (counts > 0).T]
        distinct = sum(map(len, shards))
        passed = sum(int(shard[-1]) + 1 for shard in shards if len(shard))
        tally = Tally(
            time=time.monotonic(),
            pid=os.getpid(),
            rank=rank,
            step=step,
            distinct=distinct,
            lost=passed - distinct,
            repeated=int(counts.sum()) - distinct,
        )
        # One short write to the end of a file is not interleaved with another worker's.
        with (folder / "tallies.jsonl").open("a") as file:
            file.write(json.dumps(tally._asdict()) + "\n")
