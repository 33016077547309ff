"""FOLDER KEEP_COPY PLACE... Trains 12 steps. Worker 0 is killed at the first place in step 2, at
the second in step 4, and so on. Only its gradient counts, so any group gives the same result.
TEST_DEVICE says where the model is."""

import json
import os
import signal
import sys
from pathlib import Path

import torch

import covey
import covey.torch

folder, keep_copy, places = Path(sys.argv[1]), sys.argv[2] == "1", sys.argv[3:]
group = covey.init()
torch.set_default_device(os.environ.get("TEST_DEVICE"))
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(600, 600), torch.nn.Dropout(), torch.nn.Linear(600, 1))
model.register_buffer("passes", torch.zeros((), dtype=torch.int64))
optimizer = torch.optim.Adam(model.parameters(), fused=True)
averager = covey.torch.Averager(model)


def note(**fields):
    with open(folder / "notes", "a") as file:
        file.write(json.dumps(fields) + "\n")


def passes(place, step):
    is_due = place in places and step == 2 + 2 * places.index(place)
    if is_due and group.rank == 0 and not (folder / place).exists():
        (folder / place).touch()
        os.kill(os.getpid(), signal.SIGKILL)


@covey.run
def train(state):
    note(entered=state.step, local_rank=group.local_rank, pid=os.getpid())
    while state.step < 12:
        state.step += 1
        optimizer.zero_grad()
        model.passes += 1
        model(torch.randn(4, 600)).square().mean().backward()
        passes("backward", state.step)
        averager.average(group.rank == 0)
        passes("average", state.step)
        optimizer.step()
        passes("step", state.step)
        if "collective" in places:
            passes("collective", state.step)
            group.barrier()
        state.commit()
        passes("commit", state.step)
    if group.rank == 0:
        torch.save(model.state_dict(), folder / "result.pt")


train(covey.State(model=model, optimizer=optimizer, step=0, keep_copy=keep_copy))
