"""FOLDER FAULT... Each start of 2 workers makes 3 commits, and then worker 0 is killed while worker
1 is in the next fault's plight. With the fault "join", one worker goes on until it has company."""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import covey

folder, faults = Path(sys.argv[1]), [*sys.argv[2:], None]
fault = faults[int(os.environ["TORCHELASTIC_RESTART_COUNT"])]
group = covey.init()
model = torch.nn.Linear(4, 1)


def meet_fault():
    if fault == "loader":
        batches = iter(DataLoader(range(99), num_workers=1))
        next(batches)
    forward = torch.nn.parallel.DistributedDataParallel(model) if fault == "ddp" else model
    group.barrier()
    if group.rank == 0:
        while not (folder / fault).exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)
    (folder / fault).touch()
    if fault == "abort":
        os.abort()
    if fault == "stuck":
        # As in a collective call on a GPU, no handler of Python's runs. The alarm stands in for
        # torchrun's SIGKILL, and comes once the commit is saved.
        wait = (
            f"until [ -e {state._folder}/checkpoints/step-*0{state.step}.json ]; do sleep 0.1; done"
        )
        ctypes.CDLL(None).system(f"trap '' TERM; {wait}; kill -ALRM {os.getpid()}".encode())
    forward(torch.ones(4)).backward()
    group.barrier()


@covey.run
def train(state):
    if group.rank == 0:
        with open(folder / "entered", "a") as file:
            print(state.step, file=file)
    for _ in range(3 if fault != "join" else 0):
        state.step += 1
        state.commit()
    while fault == "join" and group.workers == 1:
        state.step += 1
        (folder / "latest").write_text(str(state.step))
        state.commit()
        time.sleep(0.05)
    if fault not in ("join", None):
        meet_fault()


state = covey.State(model=model, step=0, checkpoint_seconds=1e6)
train(state)
