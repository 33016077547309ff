"""Trains a small network on any number of workers, and goes on when one is killed.

covey run -n 3 --out run -- python elastic_training.py
torchrun --nproc-per-node 3 --max-restarts 3 elastic_training.py
"""

import torch
from torch.utils.data import DataLoader, TensorDataset

import covey
import covey.torch

torch.manual_seed(0)
inputs = torch.randn(2003, 16)
dataset = TensorDataset(inputs, (inputs[:, 0] * inputs[:, 1] > 0).long())
model = torch.nn.Sequential(torch.nn.Linear(16, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)

sampler = covey.BatchSampler(dataset, batch_size=96)
loader = DataLoader(dataset, batch_sampler=sampler)
averager = covey.torch.Averager(model, sampler)


@covey.run
def train(state: covey.State) -> None:
    while sampler.epoch < 6:
        for x, y in sampler.track(loader):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(x), y)
            loss.backward()
            averager.average()
            optimizer.step()
            state.commit(loss)
        scheduler.step()
    if covey.init().rank == 0:
        accuracy = (model(inputs).argmax(1) == dataset.tensors[1]).float().mean()
        print(f"accuracy {accuracy:.3f}")


train(covey.State(model=model, optimizer=optimizer, scheduler=scheduler, sampler=sampler))
