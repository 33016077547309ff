"""Trains a convolutional network that draws everywhere, and prints a checksum of its state.

Its arguments are a folder and plans such as "kill:7:0", by which worker 0 dies once in step 7, or
"wait:7", by which the run idles from step 7 on until the folder has a file named "go".
TEST_DEVICE says where the model is.
"""

import hashlib
import os
import random
import signal
import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader

import covey
import covey.torch

folder, plans = Path(sys.argv[1]), sys.argv[2:]
device = os.environ.get("TEST_DEVICE", "cpu")
if device != "cpu":
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
torch.manual_seed(0)
pictures, labels = torch.randn(150, 3, 10, 10), torch.randint(4, [150])


class Augmented:
    def __len__(self):
        return len(pictures)

    def __getitem__(self, index):
        top, left = np.random.randint(3, size=2)
        picture = pictures[index, :, top : top + 8, left : left + 8]
        picture = picture.flip(2) if random.random() < 0.5 else picture
        return picture + 0.1 * torch.randn(3, 8, 8), labels[index]


model = nn.Sequential(
    *[nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Dropout(0.2)],
    *[nn.Conv2d(16, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Flatten(), nn.Linear(256, 4)],
).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 15)
sampler = covey.BatchSampler(Augmented(), batch_size=32, slices=8)
loader = DataLoader(sampler.seeded(Augmented()), batch_sampler=sampler, num_workers=2)
averager = covey.torch.Averager(model, sampler, overlap=True)


def follow_plans(step):
    plan = f"kill:{step}:{covey.init().rank}"
    if plan in plans and not (folder / plan).exists():
        (folder / plan).touch()
        signal.raise_signal(signal.SIGKILL)


def idle(state):
    while f"wait:{state.steps}" in plans and not covey.init().allgather([is_released()]).any():
        (folder / "waiting").touch()
        state.commit()
        time.sleep(0.02)


def is_released():
    return (folder / "go").exists()


@covey.run
def train(state):
    while sampler.epoch < 3:
        idle(state)
        for step in sampler.steps(loader):
            optimizer.zero_grad()
            for x, y in step:
                nn.functional.cross_entropy(model(x.to(device)), y.to(device)).backward()
                follow_plans(state.steps)
            averager.average()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            scheduler.step()
            state.steps += 1
            state.commit()
            idle(state)
    values = [*model.state_dict().values()]
    values += [value for own in optimizer.state.values() for value in own.values()]
    print(hashlib.sha256(b"".join(value.cpu().numpy().tobytes() for value in values)).hexdigest())


values = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "sampler": sampler}
train(covey.State(folder=folder / "state", steps=0, **values))
