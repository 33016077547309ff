"""A GPU as the loaders use it: a thread and a stream that work ahead of the training loop."""

import atexit
import ctypes
import functools
import math
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor

from covey._caller import Caller
from covey._errors import ArgumentError, OutOfMemoryError, UnsupportedError
from covey._native import c


class Gpu:
    """All loaders on a GPU share this. The tests derive one whose tensors are in main memory."""

    def __init__(self, number: int, device: torch.device) -> None:
        self.number, self.device = number, device
        self.caller = Caller()
        # A batch that is being made while Python ends would call into a PyTorch that is gone.
        atexit.register(self.caller.wait_until_idle)

    @functools.cached_property
    def _stream(self) -> torch.cuda.Stream:
        """The sampler waits for each hop, so its short kernels go ahead of the model's."""
        return torch.cuda.Stream(self.device, priority=-1)

    @property
    def stream_address(self) -> int:
        return int(self._stream.cuda_stream)

    def on_stream(self) -> AbstractContextManager[Any]:
        return torch.cuda.stream(self._stream)

    def empty(self, shape: tuple[int, ...], dtype: torch.dtype = torch.int64) -> Tensor:
        try:
            return torch.empty(shape, dtype=dtype, device=self.device)
        except torch.cuda.OutOfMemoryError as error:
            raise OutOfMemoryError(
                f"GPU {self.number} is out of memory: a batch needs "
                f"{math.prod(shape) * dtype.itemsize / 1e6:.1f} MB more; "
                "lower batch_size, num_neighbors or device_bytes"
            ) from error

    def hand_over(self, tensors: list[Tensor]) -> None:
        """Ties tensors to the caller's stream. Otherwise PyTorch would reuse their memory for the
        next batch as soon as they are dropped, perhaps before that stream has read them."""
        current = torch.cuda.current_stream(self.device)
        for tensor in tensors:
            tensor.record_stream(current)

    def is_in_main_memory(self, tensor: Tensor) -> bool:
        return tensor.is_cpu


@functools.cache
def _numbered(number: int) -> Gpu:
    return Gpu(number, torch.device("cuda", number))


def gpu_of(device: torch.device) -> Gpu:
    count = ctypes.c_int()
    c.py_gpu_count(count)
    if not torch.cuda.is_available():
        raise UnsupportedError(
            f"PyTorch {torch.__version__} cannot use this machine's GPU; install a build of it for "
            "CUDA that the driver supports"
        )
    number = torch.cuda.current_device() if device.index is None else device.index
    if number >= count.value:
        raise ArgumentError(f"there is no GPU {number}; this machine has {count.value}")
    return _numbered(number)
