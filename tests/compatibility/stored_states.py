"""Programs that keep a state in a folder. Each trains some steps, and returns their losses.

A stored pickle names this module and its class `Score`, so those names must stay.
"""

import collections
import dataclasses
import datetime
import itertools
import random
import shutil
import sys
from fractions import Fraction
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from driver import covey as command
from stored_data import NODES, X, Y

import covey
import covey.horovod.torch as hvd
import covey.torch

NESTED = {"text": "é", "tuple": (1, 2.5, None), "set": {b"x"}}
FEATURES, LABELS = torch.from_numpy(X), torch.from_numpy(Y).float()


def linear():
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 1)
    return model, torch.optim.Adam(model.parameters(), 0.1)


def loss_of(model, ids):
    """It draws from each global generator, in ways that all processors agree on."""
    noise = torch.rand(()) + np.random.random() + random.random()
    return (model(FEATURES[ids])[:, 0] + noise / 10 - LABELS[ids]).square().mean()


def python_state(folder):
    torch.manual_seed(0)
    model = torch.nn.ModuleDict(
        {"linear": torch.nn.Linear(3, 1), "rows": covey.torch.Embedding(NODES, 3, lr=0.1)}
    )
    optimizer = torch.optim.Adam(model["linear"].parameters())
    values = {"array": np.zeros(3), "nested": {}, "sampler": covey.BatchSampler(NODES, 16)}
    return covey.State(folder=folder, model=model, optimizer=optimizer, **values)


def with_embedding(folder, steps):
    def step(state):
        ids = torch.from_numpy(next(iter(state.sampler.indices())))
        state.optimizer.zero_grad()
        loss = state.model["linear"](state.model["rows"](ids)).square().sum()
        loss.backward()
        state.optimizer.step()
        state.model["rows"].step()
        state.array[:], state.nested = [1, 2, 3], NESTED
        state.commit()
        return loss.item()

    return covey.run(lambda state: [step(state) for _ in range(steps)])(python_state(folder))


def kinds():
    """The kinds of values that the other states lack."""
    return [
        np.float16(1.5),
        torch.tensor([1.5, -2], dtype=torch.bfloat16),
        torch.eye(2).to_sparse(),
        frozenset([3]),
        collections.deque([1, 2], 5),
        collections.Counter("aab"),
        collections.OrderedDict(b=1, a=2),
    ]


def with_draws(folder, steps):
    """Without slices, the draws go on from the stored generators."""
    model, _ = linear()

    def step(state):
        loss = loss_of(model, slice(None)).item()
        state.kinds = kinds()
        state.commit()
        return loss

    state = covey.State(folder=folder, kinds=[])
    return covey.run(lambda state: [step(state) for _ in range(steps)])(state)


def with_two_workers(folder, steps):
    """The workers' draws stand in for losses."""
    program = [sys.executable, Path(__file__).with_name("own_draws.py"), steps]
    printed = command("run", "-n", 2, "--out", folder, "--", *program).stdout
    return [float(word) for word in printed.split()]


def train_slices(folder, steps, source, epoch):
    model, optimizer = linear()
    averager, losses = covey.torch.Averager(model, source), []

    @covey.run
    def train(state):
        for step in itertools.islice(itertools.chain(epoch(), epoch()), steps):
            optimizer.zero_grad()
            for ids in step:
                loss = loss_of(model, ids)
                loss.backward()
                losses.append(loss.item())
            averager.average()
            optimizer.step()
            state.commit()

    train(covey.State(folder=folder, model=model, optimizer=optimizer, source=source))
    return losses


def with_slices(folder, steps):
    sampler = covey.BatchSampler(NODES, 12, slices=3)
    loader = torch.utils.data.DataLoader(range(NODES), batch_sampler=sampler)
    return train_slices(folder, steps, sampler, lambda: sampler.steps(loader))


def with_stream(folder, steps):
    shards = [folder / f"shard-{number}.txt" for number in range(3)]
    folder.mkdir(exist_ok=True)
    for number, shard in enumerate(shards):
        shard.write_text("".join(f"{i}\n" for i in range(number, NODES, 3)))
    stream = covey.Stream(shards, 12, lanes=2, buffer=4, transform=int)
    return train_slices(folder, steps, stream, stream.steps)


def with_local_steps(folder, steps):
    """The losses depend on the stored outer momentum."""
    model, optimizer = linear()
    sampler = covey.BatchSampler(NODES, 4)
    averager, losses = covey.torch.Averager(model, sampler, mix=2, every=1), []

    @covey.run
    def train(state):
        for ids in itertools.islice(sampler.indices(), steps):
            optimizer.zero_grad()
            loss = loss_of(model, ids)
            loss.backward()
            losses.append(loss.item())
            averager.average()
            optimizer.step()
            state.commit()

    train(covey.State(folder=folder, model=model, optimizer=optimizer, sampler=sampler))
    return losses


@dataclasses.dataclass
class Score:
    total: Fraction
    day: datetime.date
    means: torch.Tensor
    schedule: object


class Counting(hvd.elastic.TorchState):
    """It saves `count` itself."""

    def save(self):
        super().save()
        self._count = self.count

    def restore(self):
        super().restore()
        self.count = self._count


def with_horovod(folder, steps):
    """The losses depend on an ordinary object, an inner object and one that the program keeps."""
    hvd.init()
    model, optimizer = linear()
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    score = Score(Fraction(0), datetime.date(2000, 1, 1), torch.zeros(3), schedule)
    sampler = hvd.elastic.ElasticSampler(range(NODES))

    def step(state):
        optimizer.zero_grad()
        loss = loss_of(model, list(sampler)[:4])
        loss.backward()
        optimizer.step()
        schedule.step()
        sampler.record_batch(0, 4)
        state.count += Fraction(1, 7)
        score.total += state.count * schedule.last_epoch
        score.day += datetime.timedelta(1)
        score.means += FEATURES[score.day.day]
        state.commit()
        return loss.item() + float(score.total) + score.means.sum().item()

    # A launcher would give this folder only to the first state of the process.
    with mock.patch("covey._state.default_folder", lambda: folder):
        state = Counting(model, optimizer, sampler=sampler, score=score)
        state.count = Fraction(0)
        return hvd.elastic.run(lambda state: [step(state) for _ in range(steps)])(state)


# Each is stored at 2 steps, and trained on for 3. An entry that a set has must stay as it is.
PROGRAMS = {
    "python": with_embedding,
    "draws": with_draws,
    "slices": with_slices,
    "stream": with_stream,
    "horovod": with_horovod,
    "local-steps": with_local_steps,
    "two-workers": with_two_workers,
}


def store_states(folder, work):
    for name, program in PROGRAMS.items():
        random.seed(1), np.random.seed(1)
        program(folder / name, 2)
        copy = shutil.copytree(folder / name, work / name)
        np.savetxt(folder / f"{name}-losses.txt", program(copy, 3), "%.9g")
