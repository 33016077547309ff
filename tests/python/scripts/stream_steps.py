"""FOLDER EPOCHS FAULT... Reads the shards in FOLDER/shards, and prints every committed step.

A fault is STEP:RANK:SIGNAL, which that worker sends itself once, in the middle of that step.
"""

import json
import os
import random
import signal
import sys
from pathlib import Path

import numpy as np

import covey

folder, epochs = Path(sys.argv[1]), int(sys.argv[2])
group = covey.init()


def transform(line):
    return [int(line.split()[0]), random.randrange(2**31), np.random.randint(2**31)]


def collate(rows):
    return [[*row, np.random.randint(2**31)] for row in rows]


def strike(step):
    for fault in sys.argv[3:]:
        at, rank, name = fault.split(":")
        if (step, group.rank) == (int(at), int(rank)) and not (folder / f"struck-{at}").exists():
            (folder / f"struck-{at}").touch()
            os.kill(os.getpid(), signal.Signals[name])


shards = sorted((folder / "shards").iterdir())
stream = covey.Stream(shards, 10, lanes=4, buffer=7, seed=3, transform=transform, collate=collate)


@covey.run
def read(state):
    while stream.epoch < epochs:
        for step in stream.steps():
            # The last column tells the slices apart, by a draw that only this slice makes.
            slices = [np.insert(batch, 4, random.randrange(2**31), axis=1) for batch in step]
            strike(len(state.steps))
            rows = group.allgather(np.concatenate([np.empty((0, 5), np.int64), *slices]))
            state.steps.append([stream.epoch, rows.tolist()])
            positions = group.allgather(stream.state_dict()["positions"][None])
            assert (positions == positions[0]).all()
            if len(state.steps) % 2 == 0:
                state.commit()
    if group.rank == 0:
        print(json.dumps(state.steps))


try:
    read(covey.State(stream=stream, steps=[]))
except covey.InputError as error:
    (folder / f"error-{group.rank}").write_text(str(error))
    group.barrier()
