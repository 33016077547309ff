"""A script for torchrun, whose worker 1 is killed once."""

import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import covey

mark = Path(sys.argv[1]) / "killed"
dist.init_process_group("gloo")
model = torch.nn.Linear(1, 1, bias=False)
torch.nn.init.zeros_(model.weight)
wrapped = torch.nn.parallel.DistributedDataParallel(model)


@covey.run
def train(state):
    while state.step < 4:
        model.zero_grad()
        loss = wrapped(torch.tensor([1.0 + dist.get_rank()])).sum()
        if state.step == 2:
            dist.barrier()
        if state.step == 2 and dist.get_rank() == 1 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        loss.backward()
        model.weight.data -= model.weight.grad
        state.step += 1
        state.commit()


train(covey.State(model=model, step=0))
print(f"{dist.get_rank()} of {os.environ['WORLD_SIZE']}: {model.weight.item()}")
dist.destroy_process_group()
