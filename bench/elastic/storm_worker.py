"""The PyTorch program of storms.py. It trains until FOLDER/enough exists, or for STEPS steps.

Usage: storm_worker.py FOLDER STEPS
"""

import hashlib
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

import covey
import covey.torch

SAMPLES, BATCH = 203, 12


def digest_after(steps: int, enough: Path) -> str:
    """With 0 steps, the file says when to end."""
    group = covey.init()
    torch.manual_seed(0)
    inputs, labels = torch.randn(SAMPLES, 6), torch.randint(3, [SAMPLES])
    layers = [torch.nn.Linear(6, 8), torch.nn.Dropout(0.2), torch.nn.Linear(8, 3)]
    model = torch.nn.Sequential(*layers)
    table = covey.torch.Embedding(SAMPLES, 6, lr=0.01)
    sampler = covey.BatchSampler(SAMPLES, BATCH, slices=4)
    averager = covey.torch.Averager(model, sampler)

    def take_step(state: covey.State, step: covey.Step) -> None:
        model.zero_grad()
        counts = np.zeros(SAMPLES + 1, np.int64)
        for ids in map(torch.as_tensor, step):
            outputs = model(inputs[ids] + table(ids))
            torch.nn.functional.cross_entropy(outputs, labels[ids]).backward()
            counts[ids.numpy()] += 1
        counts[-1] = not steps and enough.exists()
        group.allreduce(counts)
        averager.average()
        for parameter in model.parameters():
            assert parameter.grad is not None
            parameter.data.add_(parameter.grad, alpha=-0.05)
        table.step()
        state.seen += counts[:-1]
        state.step += 1
        state.is_over = bool(counts[-1]) or state.step == steps
        state.commit()

    @covey.run
    def train(state: covey.State) -> list[torch.Tensor]:
        while not state.is_over:
            for step in sampler.steps():
                take_step(state, step)
                if state.is_over:
                    break
                time.sleep(0 if steps else 0.02)
        return [*model.parameters(), table(torch.arange(SAMPLES))]

    seen = np.zeros(SAMPLES, np.int64)
    values: dict[str, Any] = {"model": model, "table": table, "sampler": sampler, "seen": seen}
    state = covey.State(**values, step=0, is_over=False, checkpoint_seconds=1)
    weights = b"".join(value.detach().numpy().tobytes() for value in train(state))
    return f"{state.step} {hashlib.sha256(weights + state.seen.tobytes()).hexdigest()}"


if __name__ == "__main__":
    print(digest_after(int(sys.argv[2]), Path(sys.argv[1], "enough")))
