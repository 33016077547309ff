"""FOLDER. Each process logs the ids of each of its commits. Worker 1 is killed once, after its
backward pass, while calls of all workers and of a process set are in flight."""

import os
import signal
import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader

import covey.horovod as hvd

folder = Path(sys.argv[1])
hvd.init()
dataset = list(range(300))
sampler = hvd.elastic.ElasticSampler(dataset)
loader = DataLoader(dataset, batch_size=2, sampler=sampler)
first = hvd.add_process_set([0, 2]) if hvd.size() != 2 else hvd.global_process_set
# The gradient counts the ids, so the model shows how often each was trained on.
model = torch.nn.Embedding.from_pretrained(torch.zeros(300, 1), freeze=False)
optimizer = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), lr=1), op=hvd.Sum)


class Tally:
    ids = 0


def commit(state, ids):
    state.commit()
    with (folder / f"{os.getpid()}.ids").open("a") as log:
        log.write("".join(f"{one}\n" for one in ids))
    ids.clear()


@hvd.elastic.run
def train(state):
    ids = []
    for index, batch in enumerate(loader):
        is_struck = state.batch == 23 and not (folder / "killed").exists()
        if is_struck and hvd.rank() == 0:
            hvd.allreduce_async(torch.ones(1), name="unanswered", process_set=first)
        early = hvd.allgather_async(batch, name="ids")
        optimizer.zero_grad()
        (-model(batch).sum()).backward()
        if is_struck and hvd.rank() == 1:
            (folder / "killed").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        late = hvd.allreduce_async(torch.tensor(len(batch)), name="count", op=hvd.Sum)
        optimizer.step()
        count = int(hvd.synchronize(late))
        assert len(hvd.synchronize(early)) == count
        state.tally.ids += count
        sampler.record_batch(index, 2)
        ids += batch.tolist()
        state.batch += 1
        if state.batch % 5 == 0:
            commit(state, ids)
    commit(state, ids)


state = hvd.elastic.TorchState(model, optimizer, sampler=sampler, batch=0, tally=Tally())
state.register_reset_callbacks([(folder / f"reset-{os.getpid()}").touch])
train(state)
assert model.weight.min() == 1 and model.weight.sum() == state.tally.ids < 303
