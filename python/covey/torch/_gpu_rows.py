"""Calls into the library's code for rows on a GPU, which works on tensors where they are."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from covey._caller import Handle
from covey._errors import ArgumentError, UnsupportedError
from covey._group import Group, init
from covey._native import c

# The library leaves its GPU selected for the thread, which must not change PyTorch's current one.
selected = torch.cuda.device


def gpu_number(device: torch.device) -> int | None:
    """None for any device but NVIDIA's."""
    return device.index if device.type == "cuda" and not torch.version.hip else None


def current_stream(number: int) -> int:
    """Avoids PyTorch's public call, whose several microseconds matter beside a pull."""
    return int(torch._C._cuda_getCurrentRawStream(number))


def _call(
    function: Callable[..., None], handle: Handle, stream: int, ids: Tensor, *rest: Any
) -> None:
    """It takes tensors and not addresses, so that they outlive a call that Ctrl-C interrupts."""
    addresses = [one.data_ptr() if isinstance(one, Tensor) else one for one in rest]
    function(handle, stream, ids.data_ptr(), ids.numel(), ids.dtype == torch.int32, *addresses)


class Gpu:
    """Its calls take a function of the library, packed ids, and the function's other arguments. All
    tensors are on this GPU, and are read and written in the order of its current stream."""

    def __init__(self, number: int) -> None:
        self._number = number
        self._lock = threading.Lock()
        with selected(number):
            self._local = Handle(None, "py_gpu_create", c.py_gpu_destroy, number)

    @functools.cached_property
    def shared(self) -> Handle:
        """For the group's thread."""
        return Handle(init()._caller, "py_gpu_create", c.py_gpu_destroy, self._number)

    def run_here(self, function: Callable[..., None], ids: Tensor, *rest: Any) -> None:
        """For calls that never wait for another worker, and so need no turn on the group's thread,
        which would take longer than they do."""
        with self._lock, selected(self._number):
            _call(function, self._local, current_stream(self._number), ids, *rest)

    def run_on(self, group: Group, function: Callable[..., None], ids: Tensor, *rest: Any) -> None:
        group._do(_call, function, self.shared, current_stream(self._number), ids, *rest)


@functools.cache
def _open(number: int) -> Gpu | str:
    try:
        return Gpu(number)
    except UnsupportedError as error:
        return str(error)


def find_gpu(device: torch.device) -> Gpu | None:
    """None unless the CUDA plug-in is installed, and can work on the device."""
    number = gpu_number(device)
    found = None if number is None else _open(number)
    return found if isinstance(found, Gpu) else None


def require_gpu(wanted: torch.device | str | int) -> tuple[torch.device, Gpu | None]:
    """The device with its number, and its GPU unless it is the CPU."""
    device = torch.device(wanted)
    if device.type == "cuda" and not torch.cuda.is_available():
        raise UnsupportedError(f"device is {device}, but PyTorch finds no GPU")
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    number = gpu_number(device)
    if number is None and device.type != "cpu":
        raise ArgumentError(f"device is {device}, and must be the CPU or an NVIDIA GPU")
    found = None if number is None else _open(number)
    if isinstance(found, str):
        raise UnsupportedError(found)
    return device, found
