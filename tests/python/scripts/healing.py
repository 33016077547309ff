"""Trains until FOLDER/enough exists, or for STEPS steps, and prints what it has ended with.

Usage: healing.py FOLDER STEPS [OPTION]...
"""

import gc
import hashlib
import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

folder, steps, options = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
if "COVEY_NEWCOMER" in os.environ and (folder / "bad newcomers").exists():
    (folder / f"tried {os.getpid()}").touch()
    sys.exit(3)

import numpy as np  # noqa: E402
import torch  # noqa: E402
import torch.distributed as dist  # noqa: E402

import covey  # noqa: E402
import covey.torch  # noqa: E402

SAMPLES, BATCH = 203, 12
group = covey.init()
torch.manual_seed(0)
inputs, labels = torch.randn(SAMPLES, 6), torch.randint(3, [SAMPLES])
model = torch.nn.Sequential(
    torch.nn.Linear(6, 8), torch.nn.BatchNorm1d(8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 3)
)
table = covey.torch.Embedding(SAMPLES, 6, lr=0.01) if "table" in options else None
# A newcomer that kept its own weights would show.
if "COVEY_NEWCOMER" in os.environ:
    torch.nn.init.zeros_(model[0].weight)
# An optimiser takes as long to import as all the rest, so not every test has one.
optimizer = torch.optim.Adam(model.parameters(), lr=0.01) if table else None
sampler = covey.BatchSampler(SAMPLES, BATCH, slices=4)
averager = covey.torch.Averager(model, sampler)
loader = None
if "loader" in options:
    # Its processes collect at once whatever an earlier group has left behind.
    loader = torch.utils.data.DataLoader(
        range(SAMPLES), batch_sampler=sampler, num_workers=1, worker_init_fn=lambda _: gc.collect()
    )
    # A broken-off loop's loader must not be left to the collector, which is slow to end it.
    gc.disable()
if "exit on a notice" in options:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))


def take_step(state, step):
    assert len(multiprocessing.active_children()) <= 1
    model.zero_grad()
    mine = np.zeros(SAMPLES + 1, np.int64)
    for ids in step:
        ids = torch.as_tensor(ids)
        x = inputs[ids] + (table(ids) if table else 0)
        torch.nn.functional.cross_entropy(model(x), labels[ids]).backward()
        mine[ids.numpy()] += 1
    mine[-1] = (folder / "enough").exists()
    if (folder / f"hang {os.getpid()}").exists():
        time.sleep(1000)
    if "own collectives" in options:
        dist.all_reduce(torch.from_numpy(mine))
    else:
        group.allreduce(mine)
    averager.average()
    if table:
        optimizer.step()
        table.step()
    else:
        for parameter in model.parameters():
            parameter.data -= 0.05 * parameter.grad
    state.seen += mine[:-1]
    state.step += 1
    state.is_over = bool(mine[-1]) or state.step == steps
    state.commit()


@covey.run
def train(state):
    while not state.is_over:
        for step in sampler.steps(loader):
            take_step(state, step)
            if state.is_over:
                break
            time.sleep(0.03 * (steps == 0))
    rows = [table(torch.arange(SAMPLES))] if table else []
    return [*model.state_dict().values(), *rows]


state = covey.State(
    model=model,
    optimizer=optimizer,
    sampler=sampler,
    table=table,
    seen=np.zeros(SAMPLES, np.int64),
    step=0,
    is_over=False,
    checkpoint_seconds=1e6,
)
values = b"".join(value.detach().numpy().tobytes() for value in train(state))
assert state.seen.max() - state.seen.min() <= 1
if group.rank == 0:
    print(state.step, state.seen.sum(), hashlib.sha256(values + state.seen.tobytes()).hexdigest())
