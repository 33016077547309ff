"""Trains a small transformer with local steps. race.py has the arguments."""

import copy
import math
import sys
import time
from pydoc_data.topics import topics

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import covey
import covey.torch

LENGTH = 16
WIDTH = 48
HEADS = 4
BATCH = 64
TEST_ROWS = 512


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attend = nn.Linear(WIDTH, 3 * WIDTH, bias=False)
        self.merge = nn.Linear(WIDTH, WIDTH, bias=False)
        self.widen = nn.Linear(WIDTH, 4 * WIDTH, bias=False)
        self.narrow = nn.Linear(4 * WIDTH, WIDTH, bias=False)

    def forward(self, values: Tensor) -> Tensor:
        parts = self.attend(normed(values)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        queries, keys, contents = parts
        mixed = functional.scaled_dot_product_attention(queries, keys, contents, is_causal=True)
        values = values + self.merge(mixed.transpose(1, 2).flatten(2))
        result: Tensor = values + self.narrow(self.widen(normed(values)).relu())
        return result


def normed(values: Tensor) -> Tensor:
    return functional.layer_norm(values, [WIDTH])


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.letters = nn.Parameter(0.3 * torch.randn(128, WIDTH))
        self.places = nn.Parameter(0.3 * torch.randn(LENGTH, WIDTH))
        self.blocks = nn.Sequential(Block(), Block())
        self.head = nn.Linear(WIDTH, 128)

    def forward(self, rows: Tensor) -> Tensor:
        """The mean loss of predicting each next letter."""
        values = self.blocks(functional.embedding(rows[:, :-1], self.letters) + self.places)
        scores = self.head(normed(values))
        return functional.cross_entropy(scores.flatten(0, 1), rows[:, 1:].flatten())


def read_rows() -> tuple[Tensor, Tensor]:
    """Python's own help text, cut into rows for training and for testing."""
    text = " ".join(" ".join(topics.values()).split()).encode("ascii", "ignore")
    rows = torch.tensor(list(text)).unfold(0, LENGTH + 1, LENGTH + 1)
    rows = rows[np.random.default_rng(0).permutation(len(rows))]
    return rows[TEST_ROWS:], rows[:TEST_ROWS]


class Trial:
    def __init__(self, name: str) -> None:
        way, period, rate, steps = name.split(":")
        self.name, self.period, self.steps = name, int(period), int(steps)
        torch.manual_seed(0)
        self.model = Transformer()
        self.optimizer = torch.optim.AdamW(self.model.parameters(), float(rate), fused=True)
        self.sampler = covey.BatchSampler(len(TRAIN), BATCH, drop_last=True)
        self.averager = None
        if way.startswith("mix"):
            size = int(way.removeprefix("mix"))
            self.averager = covey.torch.Averager(
                self.model, self.sampler, mix=size, every=self.period
            )
            self.state = covey.State(
                model=self.model, optimizer=self.optimizer, sampler=self.sampler
            )
            self.state.sync()
        self.waited = 0.0

    def report(self, step: int, weights: Tensor, seconds: float = 0) -> float:
        model = copy.deepcopy(self.model)
        vector_to_parameters(weights, model.parameters())
        with torch.no_grad():
            own = float(model(TEST[GROUP.rank :: GROUP.workers]))
        loss, waited = GROUP.allreduce(np.array([own, self.waited])) / GROUP.workers
        if GROUP.rank == 0:
            print(f"{self.name} {step} {loss:.6f} {seconds:.4f} {waited:.4f}", flush=True)
        return float(loss)

    def weights(self) -> Tensor:
        return parameters_to_vector(self.model.parameters()).detach()

    def take_step(self, step: int, ids: Tensor) -> None:
        """Sleeps for the rest of the time that the step takes on this host."""
        is_slow = PACE[step % len(PACE)] == str(GROUP.rank)
        end = time.monotonic() + STEP_SECONDS * (1 + is_slow)
        self.optimizer.zero_grad()
        self.model(TRAIN[ids]).backward()
        if self.averager:
            self.averager.average()
        self.optimizer.step()
        time.sleep(max(end - time.monotonic(), 0))

    def share(self, steps: int) -> None:
        began = time.monotonic()
        if self.averager:
            self.state.commit()
            if steps == self.steps:
                self.averager.level()
        elif steps % self.period == 0 or steps == self.steps:
            weights = self.weights()
            # The public call would first spend a message on comparing the workers' shapes.
            GROUP._allreduce(weights.numpy(), "sum")
            vector_to_parameters(weights / GROUP.workers, self.model.parameters())
        self.waited += time.monotonic() - began

    def search(self, steps: int) -> float:
        """The loss of the model that all workers share, if there is a new one."""
        if steps % self.period or steps == self.steps:
            return math.inf
        if not self.averager:
            return self.report(steps, self.weights())
        shared = GROUP._local_steps._model
        return self.report(steps - self.period, shared) if steps > self.period else math.inf

    def run(self) -> None:
        GROUP.barrier()
        began, step, is_there = time.monotonic(), 0, False
        while step < self.steps and not is_there:
            for ids in self.sampler.indices():
                self.take_step(step, torch.from_numpy(ids))
                step += 1
                self.share(step)
                is_there = not STEP_SECONDS and self.search(step) <= TARGET
                if is_there or step == self.steps:
                    break
        if self.averager:
            self.averager.level()
        GROUP.barrier()
        if not is_there:
            self.report(step, self.weights(), time.monotonic() - began)


if __name__ == "__main__":
    STEP_SECONDS, PACE, TARGET = float(sys.argv[1]), sys.argv[2], float(sys.argv[3])
    torch.set_num_threads(1)
    GROUP = covey.init()
    TRAIN, TEST = read_rows()
    for trial in sys.argv[4:]:
        Trial(trial).run()
