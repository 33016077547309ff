"""Writes a commit's bytes when the C state asks for them; src/elastic/blob.h says when that is."""

import contextlib
import itertools
import sys
from typing import Any

from covey import _structs
from covey._arrays import view
from covey._codec import Encoding
from covey._group import Group
from covey._in_place import TensorVersions

_PORTABLE = 1  # cudaHostRegisterPortable: for all of the process's GPUs


class PageLock:
    """Locks the pages of the commit's buffer, so that a GPU can write straight into it."""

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


class PendingCommits:
    """The encodings that the C state may yet ask for, by number."""

    def __init__(self, group: Group) -> None:
        self._numbers = itertools.count()
        pending: dict[int, tuple[Encoding, TensorVersions | None]] = {}
        self._pending, lock = pending, PageLock()

        def fill(number: int, room: int, capacity: int, is_filled: Any) -> None:
            encoding, mark = pending.get(number, (None, None))
            if encoding is None or (mark and not mark.are_unchanged()):
                return
            if encoding.gpus and not mark:
                lock.cover(next(iter(encoding.gpus)), room, encoding.size, capacity)
            helpers = group._handle if group._caller.is_own_thread() else None
            encoding.write(view(room, encoding.size, "u1"), helpers)
            # A thread that saves on a signal may have copied during the optimiser's step.
            is_filled[0] = not mark or mark.are_unchanged()

        self.fill, self.let_go = _structs.Fill(fill), _structs.LetGo(lock.undo)

    def add(self, encoding: Encoding, mark: TensorVersions | None) -> int:
        number = next(self._numbers)
        self._pending[number] = (encoding, mark)
        return number

    def keep_only(self, number: int) -> None:
        for older in [known for known in self._pending if known < number]:
            del self._pending[older]

    def forget(self) -> None:
        """Drops the encodings once the bytes are written, since they keep their tensors alive."""
        self._pending.clear()
