"""One worker of torch_step.py. The ways take turns, so that all meet the same noise."""

import contextlib
import copy
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import transformers
from torch.nn.parallel import DistributedDataParallel

import covey
import covey.torch

SLICES = 8
NAME, FOLDER = sys.argv[1], Path(sys.argv[2])
BATCH, ROUNDS = (32, 15) if NAME == "ResNet-18" else (16, 6)
Way = Callable[[], None]


def make_problem() -> tuple[Any, dict[str, torch.Tensor]]:
    """The shapes are the real models', and the weights are random."""
    torch.manual_seed(0)
    if NAME == "ResNet-18":
        sizes: Any = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
        config = transformers.ResNetConfig(layer_type="basic", **sizes)
        data = {"pixel_values": torch.randn(BATCH, 3, 112, 112), "labels": torch.arange(BATCH)}
        return transformers.ResNetForImageClassification(config), data
    tokens = torch.randint(50257, [BATCH, 64])
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6))
    return model, {"input_ids": tokens, "labels": tokens}


def loss_of(model: Any, ids: Any) -> Any:
    return model(**{name: values[ids] for name, values in data.items()}).loss


def with_ddp(parts: int) -> Way:
    def step() -> None:
        own = torch.arange(BATCH).chunk(group.workers)[group.rank].chunk(parts)
        their_optimizer.zero_grad()
        for ids in own:
            with contextlib.nullcontext() if ids is own[-1] else theirs.no_sync():
                (loss_of(theirs, ids) / parts).backward()
        their_optimizer.step()

    return step


def with_covey(slices: int | None, overlap: bool = False) -> Way:
    sampler = covey.BatchSampler(BATCH, BATCH, shuffle=False, slices=slices)
    averager = covey.torch.Averager(ours, sampler, overlap=overlap)

    def step() -> None:
        for batches in sampler.steps() if slices else ([ids] for ids in sampler.indices()):
            optimizer.zero_grad()
            for ids in batches:
                loss_of(ours, ids).backward()
            averager.average()
            optimizer.step()

    return step


def seconds_of(way: Way) -> float:
    group.barrier()
    began = time.perf_counter()
    way()
    group.barrier()
    return time.perf_counter() - began


def commit_seconds(step: Way, **options: Any) -> float:
    """A long run's average. Each commit follows a step, and no checkpoint falls due."""
    state = covey.State(model=ours, optimizer=optimizer, checkpoint_every=10**9, **options)
    state.sync()

    def commit() -> None:
        state.commit()
        # Without a copy, average() ends with an agreement, which is part of the price.
        for work in list(group._after_average):
            work()

    times = {}
    for number in range(1, 9):
        step()
        times[number] = seconds_of(commit)
    # Commits 2, 4 and 8 also compare the workers' values, as every 128th does later on.
    usual = statistics.median(times[number] for number in [3, 5, 6, 7])
    comparing = statistics.median(times[number] for number in [2, 4, 8])
    return (127 * usual + comparing) / 128


group = covey.init()
if not dist.is_initialized():
    dist.init_process_group("gloo", f"file://{FOLDER}/store", rank=group.rank, world_size=2)
ours, data = make_problem()
ours.train()
theirs = DistributedDataParallel(copy.deepcopy(ours), gradient_as_bucket_view=True)
optimizer = torch.optim.AdamW(ours.parameters(), fused=True)
their_optimizer = torch.optim.AdamW(theirs.parameters(), fused=True)
ways = {
    "DDP, accumulating": with_ddp(SLICES // group.workers),
    "slices": with_covey(SLICES),
    "slices, overlapping": with_covey(SLICES, overlap=True),
    "DDP": with_ddp(1),
    "shares": with_covey(None),
}
rounds = [{name: seconds_of(way) for name, way in ways.items()} for _ in range(ROUNDS + 1)]
seconds = {name: statistics.median(one[name] for one in rounds[1:]) for name in ways}
if not group._has_torch:
    seconds["commit"] = commit_seconds(ways["shares"])
    seconds["no copy"] = commit_seconds(ways["shares"], keep_copy=False)
if group.rank == 0:
    (FOLDER / "seconds.json").write_text(json.dumps(seconds))
