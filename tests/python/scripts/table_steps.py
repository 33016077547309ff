"""FOLDER VICTIM. Adds 1 to an embedding's row for each sample, for 3 epochs."""

import os
import signal
import sys
from pathlib import Path

import torch

import covey
import covey.torch

folder, victim = Path(sys.argv[1]), int(sys.argv[2])
group = covey.init()
model = torch.nn.ModuleDict({"films": covey.torch.Embedding(211, 3, optimizer="sgd", lr=1, std=0)})
sampler = covey.BatchSampler(211, 20)


@covey.run
def train(state):
    while sampler.epoch < 3:
        for ids in sampler.indices():
            (-model["films"](torch.from_numpy(ids)).sum()).backward()
            if (state.step, group.rank) == (17, victim) and not (folder / "killed").exists():
                (folder / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            model["films"].step()
            state.step += 1
            if state.step % 2 == 0:
                state.commit()
    rows = model["films"](torch.arange(211))
    if group.rank == 0:
        print(rows.unique().tolist())


train(covey.State(folder=folder / "own", model=model, sampler=sampler, step=0))
