"""FOLDER. Each process logs the ids of each of its commits. Worker 1 is killed once."""

import os
import signal
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import covey.horovod as hvd

folder = Path(sys.argv[1])
hvd.init()
dataset = list(range(2000))
sampler = hvd.elastic.ElasticSampler(dataset)
loader = DataLoader(dataset, batch_size=2, sampler=sampler)


def commit(state, ids):
    state.commit()
    with (folder / f"{os.getpid()}.ids").open("a") as log:
        log.write("".join(f"{one}\n" for one in ids))
    ids.clear()


@hvd.elastic.run
def train(state):
    ids = []
    for index, batch in enumerate(loader):
        if (state.batch, hvd.rank()) == (103, 1) and not (folder / "killed").exists():
            (folder / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        hvd.allreduce(torch.ones(1))
        sampler.record_batch(index, 2)
        ids += batch.tolist()
        state.batch += 1
        if state.batch % 5 == 0:
            commit(state, ids)
    commit(state, ids)


state = hvd.elastic.TorchState(sampler=sampler, batch=0)
state.register_reset_callbacks([(folder / f"reset-{os.getpid()}").touch])
train(state)
