"""FOLDER VICTIM MIX. Trains 2 epochs, and counts the committed ids. The victim is killed once."""

import os
import signal
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

import covey
import covey.torch

SAMPLES = 1009
folder, victim, mix = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]) or None
group = covey.init()
torch.manual_seed(0)
inputs = torch.randn(SAMPLES, 4, dtype=torch.float64)
dataset = TensorDataset(torch.arange(SAMPLES), inputs, inputs.sum(1, keepdim=True).sin())
torch.manual_seed(group.rank)
model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)).double()
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [1])
# The last batch has one sample.
sampler = covey.BatchSampler(dataset, 28, seed=5)
loader = DataLoader(dataset, batch_sampler=sampler, num_workers=1, prefetch_factor=4)
averager = covey.torch.Averager(model, sampler, mix=mix)


@covey.run
def train(state):
    while sampler.epoch < 2:
        for ids, x, y in sampler.track(loader):
            optimizer.zero_grad()
            (model(x) - y).square().mean().backward()
            if (state.step, group.rank) == (50, victim) and not (folder / "killed").exists():
                (folder / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            averager.average()
            optimizer.step()
            state.seen[sampler.epoch] += group.allreduce(ids.bincount(minlength=SAMPLES))
            state.step += 1
            if state.step % 3 == 0:
                state.commit()
        scheduler.step()
    if group.rank == 0:
        error = float((model(inputs) - dataset.tensors[2]).square().mean().detach())
        result = {"seen": state.seen, "model": model.state_dict(), "error": error}
        torch.save(result | {"workers": group.workers}, folder / "result.pt")


seen = torch.zeros(2, SAMPLES, dtype=torch.int64)
parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "sampler": sampler}
train(covey.State(**parts, seen=seen, step=0))
