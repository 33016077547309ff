"""FOLDER watchdog|abort. Takes three steps, and then is ended by NCCL's watchdog, or aborts with no
copy of its parameters in main memory. Started again, it prints what was saved."""

import ctypes
import sys
from datetime import timedelta

import torch
import torch.distributed as dist

import covey
import covey.torch

folder, ending = sys.argv[1:]
model = torch.nn.Linear(1, 1, bias=False, device="cuda" if torch.cuda.is_available() else "cpu")
torch.nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1)
averager = covey.torch.Averager(model)


def stall_nccl():
    group = dist.new_group(backend="nccl", timeout=timedelta(seconds=2))
    dist.all_reduce(state.last.detach(), group=group)
    torch.cuda._sleep(40 * 10**9)  # cycles, for some 20 seconds
    dist.all_reduce(state.last.detach(), group=group)
    torch.cuda.synchronize()


@covey.run
def train(state):
    if state.step:
        print(state.step, model.weight.item(), state.last.device)
        return
    for _ in range(3):
        optimizer.zero_grad()
        state.last = model(torch.ones_like(model.weight)).sum()
        state.last.backward()
        averager.average(1)
        optimizer.step()
        state.step += 1
        state.commit()
    if ending == "watchdog":
        stall_nccl()
    else:
        ctypes.CDLL(None).abort()  # without the GIL, as a thread of PyTorch's would


options = {"keep_copy": ending == "watchdog", "checkpoint_seconds": 1e6}
state = covey.State(folder=folder, model=model, step=0, **options)
train(state)
