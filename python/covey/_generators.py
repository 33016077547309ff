"""The global random generators in a state. Unlike its values, they are each worker's own.

Every commit tells all workers of all generators, since any one of them may be the last that is left
to save it. docs/reference/formats.md has their layout.
"""

import functools
import hashlib
import random
import struct
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from covey._arrays import Array
from covey._draws import generators_kept, seed_generators
from covey._group import Group

KINDS = ["random", "numpy", "torch", "cuda"]
_TWISTER = struct.Struct("<625I?3xd")  # its words, its position, and a normal draw that is left
_SIZE_BITS = 16


def _numpys() -> bytes:
    state: Any = np.random.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        return b""
    rest = struct.pack("<I?3xd", state["state"]["pos"], state["has_gauss"], state["gauss"])
    return bytes(state["state"]["key"].astype("<u4").tobytes() + rest)


def _read() -> list[bytes]:
    """The generators' states by kind, with an empty one for a kind that is not in use."""
    _, words, normal = random.getstate()
    torch = sys.modules.get("torch")
    return [
        _TWISTER.pack(*words, normal is not None, normal or 0),
        _numpys(),
        torch.get_rng_state().numpy().tobytes() if torch else b"",
        torch.cuda.get_rng_state().numpy().tobytes()
        if torch and torch.cuda.is_initialized()
        else b"",
    ]


def _write(kind: str, data: bytes) -> None:
    torch = sys.modules.get("torch")
    if kind == "random":
        *words, has_normal, normal = _TWISTER.unpack(data)
        random.setstate((3, tuple(words), normal if has_normal else None))
    elif kind == "numpy":
        *words, position, has_normal, normal = _TWISTER.unpack(data)
        np.random.set_state(("MT19937", np.array(words, np.uint32), position, has_normal, normal))
    elif torch:
        state = torch.from_numpy(np.frombuffer(data, np.uint8).copy())
        (torch.set_rng_state if kind == "torch" else torch.cuda.set_rng_state)(state)


def _branched(kind: str, origin: bytes, rank: int) -> bytes:
    """A new stream, for a worker that the run did not have."""
    with generators_kept():
        seed_generators("a new worker", hashlib.blake2b(origin).hexdigest(), rank)
        return _read()[KINDS.index(kind)]


def _by_kind(records: Array) -> dict[str, Array]:
    """Splits the workers' records, each of which has the size of each kind and then their bytes. A
    kind that is equal on all workers gets a single row."""
    start = 4 * len(KINDS)
    sizes = records[:, :start].copy().view("<u4")
    kinds = {}
    for kind, size in zip(KINDS, sizes.T, strict=True):
        if (size != size[0]).any():
            break
        rows = records[:, start : start + int(size[0])]
        start += int(size[0])
        if rows.size:
            kinds[kind] = (rows[:1] if (rows == rows[0]).all() else rows).copy()
    return kinds


class Generators:
    def __init__(self, group: Group) -> None:
        self._group = group
        self.of_all: dict[str, Array] = {}  # as gathered last
        self._digests = np.empty(0, np.int64)
        self._gathered = self._committed = [b""] * len(KINDS)

    def gather(self) -> None:
        """Collective. Only a digest travels, unless the workers differ and have drawn numbers."""
        self._gather(_read())

    def gather_later(self) -> Callable[[], None]:
        """Returns a call that gathers the generators as they are now."""
        return functools.partial(self._gather, _read())

    def _gather(self, mine: list[bytes]) -> None:
        self._gathered = mine
        record = np.array(list(map(len, mine)), "<u4").tobytes() + b"".join(mine)
        digest = int.from_bytes(hashlib.blake2b(record, digest_size=6).digest()) >> 1
        digests = self._group._match("commit", count=digest << _SIZE_BITS | len(record))
        if np.array_equal(digests, self._digests):
            return
        padded = np.frombuffer(record.ljust((digests % 2**_SIZE_BITS).max(), b"\0"), np.uint8)
        are_equal = (digests == digests[0]).all()
        self.of_all = _by_kind(padded[None] if are_equal else self._group._allgather(padded))
        self._digests = digests

    def gather_anew(self) -> None:
        """Collective, in a group where a gather may have reached only some workers."""
        self._digests = np.empty(0, np.int64)
        self.gather()
        self._digests = np.empty(0, np.int64)

    def keep(self) -> None:
        """Records this worker's generators, as last gathered, as those of the latest commit."""
        self._committed = self._gathered

    def rewind(self) -> None:
        for kind, data in zip(KINDS, self._committed, strict=True):
            if data:
                _write(kind, data)

    def resume(self, saved: dict[str, Array], workers: int, is_newcomer: bool) -> None:
        """After a gather, sets the generators from a commit of so many workers. A newcomer takes
        none of their own streams, since the others go on with those."""
        rank = self._group.rank + is_newcomer * workers * self._group._generation
        for kind, present in zip(KINDS, self._gathered, strict=True):
            rows = saved.get(kind)
            # The program may not have touched its GPU yet.
            is_early = kind == "cuda" and not present and _has_gpu()
            if rows is None or not (rows.shape[1:] == (len(present),) or is_early):
                continue
            # One worker's checkpoint cannot say whether the program wants equal streams.
            are_equal = len(rows if workers > 1 else self.of_all.get(kind, [0])) == 1
            if are_equal or rank < len(rows):
                _write(kind, rows[0 if are_equal else rank].tobytes())
                continue
            if is_early:
                sys.modules["torch"].cuda.init()
            _write(kind, _branched(kind, rows.tobytes(), rank))
        self._committed = _read()


def _has_gpu() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].cuda.is_available())
