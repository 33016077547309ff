"""FOLDER VICTIM STEP SIGNAL. Each sample has a weight of its own, which counts its visits in 2
epochs of local steps. The victim sends itself the signal once."""

import os
import sys
from pathlib import Path

import torch

import covey
import covey.torch

SAMPLES, BATCH = 210, 7
folder, (victim, last_step, number) = Path(sys.argv[1]), map(int, sys.argv[2:])
group = covey.init()
model = torch.nn.ParameterList([torch.zeros(SAMPLES, dtype=torch.float64)])
optimizer = torch.optim.SGD(model.parameters(), lr=BATCH)
sampler = covey.BatchSampler(SAMPLES, BATCH)
averager = covey.torch.Averager(model, sampler, mix=2, every=4)


@covey.run
def train(state):
    while sampler.epoch < 2:
        for ids in sampler.indices():
            optimizer.zero_grad()
            (-model[0][ids].mean()).backward()
            if (state.step, group.rank) == (last_step, victim) and not (folder / "hit").exists():
                (folder / "hit").touch()
                os.kill(os.getpid(), number)
            averager.average()
            optimizer.step()
            state.step += 1
            state.commit()


state = covey.State(model=model, optimizer=optimizer, sampler=sampler, step=0)
train(state)
# The outer optimiser makes a change 1.2 times as large, of which 0.3 times its momentum is to come.
visits = (model[0].detach() + 0.3 * group._outer_momentum.values) / 1.2
figures = [state.step, group.workers, *visits.round(decimals=9).unique().tolist()]
# One write, since torchrun's workers are unbuffered and share their output.
sys.stdout.write(" ".join(map(str, figures)) + "\n")
