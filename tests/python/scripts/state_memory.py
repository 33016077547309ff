"""FOLDER KEEP_COPY. Prints the step that it starts from, and the memory that its state adds: at the
peak and at the end, in units of the state's size."""

import re
import sys
from pathlib import Path

import torch

import covey


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


covey.init()
model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(32)))
optimizer = torch.optim.Adam(model.parameters())
for parameter in model.parameters():
    parameter.grad = torch.ones_like(parameter)
optimizer.step()
optimizer.zero_grad()
size = 3 * sum(parameter.nbytes for parameter in model.parameters())
Path("/proc/self/clear_refs").write_text("5")
before = resident("VmRSS")
keep_copy = sys.argv[2] == "1"
parts = {"model": model, "optimizer": optimizer, "step": 0}
state = covey.State(
    folder=sys.argv[1], checkpoint_every=int(keep_copy), keep_copy=keep_copy, **parts
)
state.sync()
first = state.step
for _ in range(4):
    state.restore()
    state.step += 1
    for parameter in model.parameters():
        parameter.detach().add_(1)
    state.commit()
print(first, *((resident(field) - before) / size for field in ["VmHWM", "VmRSS"]))
