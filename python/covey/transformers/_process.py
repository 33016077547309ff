"""What Transformers sees of the group: one process, with this worker's rank and device.

`TrainingArguments` would form a process group of its own, which could not change its size. It is
made before the Trainer, so importing this module is what has to prevent that.
"""

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import Any

import torch
from transformers import TrainingArguments

from covey._group import init

# Accelerate takes any of these for the sign of a distributed start.
_SIGNS = ["LOCAL_RANK", "WORLD_SIZE", "PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"]
_set_up_devices = vars(TrainingArguments)["_setup_devices"].func


@contextlib.contextmanager
def unlaunched() -> Iterator[None]:
    hidden = {name: os.environ.pop(name) for name in _SIGNS if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def take_rank(arguments: Any) -> None:
    group = init()
    arguments.distributed_state.process_index = group.rank
    arguments.distributed_state.local_process_index = group._neighbors().index(group.rank)


def _set_up_one_device(arguments: Any) -> torch.device:
    with unlaunched():
        device: torch.device = _set_up_devices(arguments)
    take_rank(arguments)
    if device.type == "cuda":
        device = torch.device("cuda", init().local_rank % torch.cuda.device_count())
        torch.cuda.set_device(device)
        arguments.distributed_state.device, arguments._n_gpu = device, 1
    return device


_property = functools.cached_property(_set_up_one_device)
_property.__set_name__(TrainingArguments, "_setup_devices")
TrainingArguments._setup_devices = _property  # type: ignore[assignment, method-assign]
