"""Checks of what users pass, and arrays over memory that NumPy does not own."""

import math
import operator
import os
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from covey._errors import ArgumentError

Array = NDArray[Any]
INT32_MAX = 2**31 - 1
INT64_MAX = 2**63 - 1
UINT64_MAX = 2**64 - 1


def integer(name: str, value: Any, least: int, most: int = INT64_MAX) -> int:
    """Checks the range, since ctypes would silently wrap a number that does not fit."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not least <= number <= most:
        raise ArgumentError(f"{name} is {number}, and must be from {least} to {most}")
    return number


def choice(name: str, value: Any, choices: list[Any]) -> int:
    if value not in choices:
        raise ArgumentError(f"{name} is {value!r}; use one of {', '.join(map(repr, choices))}")
    return choices.index(value)


def c_text(name: str, value: Any) -> bytes:
    """Encodes a name or a path for C."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be text, not {type(value).__name__}")
    text = os.fsencode(value)
    if b"\0" in text or not text:
        raise ArgumentError(f"{name} is empty or has a zero byte")
    return text


def to_numpy(value: Any) -> Array:
    """A tensor in main memory is not copied."""
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if str(value.dtype) == "torch.bfloat16" else value
    return np.asarray(value)


def checked(name: str, value: Any, dtype: DTypeLike, *shape: int | None) -> Array:
    """A C array of this type, which is copied only if it must be. None in `shape` is any size."""
    array, wanted = to_numpy(value), np.dtype(dtype)
    if array.size and array.dtype.kind not in ("biuf" if wanted.kind == "f" else "iu"):
        what = "numbers" if wanted.kind == "f" else "integers"
        raise TypeError(f"{name} must hold {what}, not {array.dtype}")
    sizes = zip(shape, array.shape, strict=False)
    if array.ndim != len(shape) or any(size not in (None, found) for size, found in sizes):
        text = ", ".join("any" if size is None else str(size) for size in shape)
        raise ArgumentError(f"{name} has the shape {list(array.shape)}, and must have [{text}]")
    if array.size and wanted.kind != "f" and not np.can_cast(array.dtype, wanted):
        limits = np.iinfo(wanted.name)
        for extreme in (array.min(), array.max()):
            integer(f"a value of {name}", extreme, limits.min, limits.max)
    return np.require(array, wanted, ["C", "A"])


def optional(name: str, value: Any, dtype: DTypeLike, *shape: int | None) -> Array | None:
    return None if value is None else checked(name, value, dtype, *shape)


class _Memory:
    def __init__(self, address: int, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": shape,
            "typestr": np.dtype(dtype).str,
        }


def view(address: int | None, count: int, dtype: DTypeLike = np.int64) -> Array:
    """The library's own memory, which lasts only until its next call."""
    return np.asarray(_Memory(address, (count,), dtype)) if address else np.empty(0, dtype)


class _Lease(_Memory):
    def __init__(
        self, spares: deque[Array], block: Array, shape: tuple[int, ...], dtype: DTypeLike
    ) -> None:
        super().__init__(block.ctypes.data + -block.ctypes.data % 64, shape, dtype)
        self._spares, self._block = spares, block

    def __del__(self) -> None:
        self._spares.append(self._block)


class Pool:
    """Large arrays whose memory is used again once nothing refers to them. Faulting fresh pages in
    would cost more than filling them. One thread at a time takes from a pool."""

    LEAST_BYTES = 1 << 17
    MOST_SPARES = 32

    def __init__(self) -> None:
        self._spares: deque[Array] = deque(maxlen=self.MOST_SPARES)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        size = math.prod(shape) * np.dtype(dtype).itemsize + 64
        if size < self.LEAST_BYTES:
            return np.empty(shape, dtype)
        for _ in range(len(self._spares)):
            block = self._spares.popleft()
            if size <= len(block) <= 2 * size:
                break
            self._spares.append(block)
        else:
            block = np.empty(size + size // 4, np.uint8)
        return np.asarray(_Lease(self._spares, block, shape, dtype))

    def copy(self, values: Array, dtype: DTypeLike = np.int64) -> Array:
        result = self.empty(values.shape, dtype)
        result[...] = values
        return result
