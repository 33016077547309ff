"""Writes a commit's bytes when the C state asks for them; src/elastic/blob.h says when that is."""

import contextlib
import itertools
import sys
from typing import Any

from covey import _structs
from covey._arrays import view
from covey._codec import Encoding
from covey._group import Group
from covey._in_place import Mark

_PORTABLE = 1  # cudaHostRegisterPortable: for all of the process's GPUs


class Pin:
    """Locks the pages of the one copy, so that a GPU can write straight into it."""

    def __init__(self) -> None:
        self._address = self._size = 0
        self._device: Any = None

    def cover(self, device: Any, address: int, size: int, capacity: int) -> None:
        if address == self._address and size <= self._size:
            return
        self.undo()
        # Locking is slow, so there is some room to grow.
        self._address, self._size = address, min(size + size // 64, capacity)
        torch = sys.modules["torch"]
        with torch.cuda.device(device):
            if int(torch.cuda.cudart().cudaHostRegister(address, self._size, _PORTABLE)) == 0:
                self._device = device
                return
            # Where the system refuses, the copies are only slower. But CUDA keeps the error, and
            # PyTorch raises it after this thread's next kernel, so one is run just for that.
            with contextlib.suppress(RuntimeError):
                torch.ones(1, device=device)

    def undo(self) -> None:
        if self._device is not None:
            cuda = sys.modules["torch"].cuda
            with cuda.device(self._device):
                cuda.cudart().cudaHostUnregister(self._address)
        self._address, self._size, self._device = 0, 0, None


class Source:
    """The encodings that the C state may yet ask for, by number."""

    def __init__(self, group: Group) -> None:
        self._numbers = itertools.count()
        offers: dict[int, tuple[Encoding, Mark | None]] = {}
        self._offers, pin = offers, Pin()

        def fill(number: int, room: int, capacity: int, is_filled: Any) -> None:
            encoding, mark = offers.get(number, (None, None))
            if encoding is None or (mark and not mark.holds()):
                return
            if encoding.gpus and not mark:
                pin.cover(next(iter(encoding.gpus)), room, encoding.size, capacity)
            helpers = group._handle if group._caller.is_own_thread() else None
            encoding.write(view(room, encoding.size, "u1"), helpers)
            # A thread that salvages may have run beside the optimiser's step.
            is_filled[0] = not mark or mark.holds()

        self.fill, self.let_go = _structs.Fill(fill), _structs.LetGo(pin.undo)

    def offer(self, encoding: Encoding, mark: Mark | None) -> int:
        number = next(self._numbers)
        self._offers[number] = (encoding, mark)
        return number

    def keep_only(self, number: int) -> None:
        for older in [known for known in self._offers if known < number]:
            del self._offers[older]

    def forget(self) -> None:
        """For when the bytes are written: an encoding keeps alive the tensors that it refers to."""
        self._offers.clear()
