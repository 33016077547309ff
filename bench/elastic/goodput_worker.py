"""Covey's worker in goodput.py. Usage: goodput_worker FOLDER SAMPLES"""

import sys
from pathlib import Path
from typing import Any

from torch.utils.data import DataLoader

import covey
import covey.torch
from bench.support.counting_model import BATCH, SLICES, CountingModel


def main(folder: Path, samples: int) -> None:
    model = CountingModel(samples)
    optimizer = model.optimizer()
    dataset: Any = range(samples)
    sampler = covey.BatchSampler(dataset, batch_size=BATCH, shuffle=False, slices=SLICES)
    loader = DataLoader(dataset, batch_sampler=sampler)
    averager = covey.torch.Averager(model, sampler)

    @covey.run
    def train(state: covey.State) -> None:
        while sampler.epoch < 1:
            for step in sampler.steps(loader):
                optimizer.zero_grad()
                for ids in step:
                    model(ids).backward()
                averager.average()
                model.round_counts(BATCH)
                optimizer.step()
                state.commit()
                steps = sampler.state_dict()["cursor"] // BATCH
                model.write_tally(folder, covey.init().rank, steps)

    train(covey.State(model=model, optimizer=optimizer, sampler=sampler))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
