"""torchrun's worker in bench/elastic/goodput.py. Usage: goodput_torchrun FOLDER SAMPLES"""

import contextlib
import itertools
import os
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, DistributedSampler

from bench.support.counting_model import BATCH, SLICE_SAMPLES, WORKERS, CountingModel

# Young's interval, sqrt(2 * checkpoint time * time between kills), for 10 ms and 15 s.
CHECKPOINT_EVERY = 3


def join_group() -> int:
    """Uses keys of this attempt's own. With shared keys, it could find a dead worker's address."""
    rank = int(os.environ["RANK"])
    store = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    own = dist.PrefixStore(f"attempt-{os.environ['TORCHELASTIC_RESTART_COUNT']}", store)
    dist.init_process_group("gloo", store=own, rank=rank, world_size=WORKERS)
    return rank


def main(folder: Path, samples: int) -> None:
    model = CountingModel(samples)
    optimizer = model.optimizer()
    rank = join_group()
    checkpoint, step = folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        step = saved["step"]
    parallel = DistributedDataParallel(model, gradient_as_bucket_view=True, init_sync=False)
    dataset: Any = range(samples)
    share = BATCH // WORKERS
    sampler: DistributedSampler[int] = DistributedSampler(dataset, shuffle=False)
    rest = itertools.islice(sampler, step * share, None)
    for batch in DataLoader(dataset, batch_size=share, sampler=rest):
        optimizer.zero_grad()
        slices = batch.split(SLICE_SAMPLES)
        for ids in slices:
            with contextlib.nullcontext() if ids is slices[-1] else parallel.no_sync():
                (parallel(ids) / len(slices)).backward()
        model.round_counts(BATCH)
        optimizer.step()
        step += 1
        if rank == 0 and step % CHECKPOINT_EVERY == 0:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}
            torch.save(state, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
        model.write_tally(folder, rank, step)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
