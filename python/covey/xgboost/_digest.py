"""A checksum of Python values, functions among them, that is the same in every run of a program."""

import hashlib
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

_DEEPEST = 16
_PLAIN = (type(None), bool, int, float, complex, str, np.generic)


def _closure(function: types.FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:
            values.append(None)
    return values


def _reduced(value: Any) -> list[Any]:
    """What a pickle of it would hold. A file, a lock or a matrix counts by its attributes."""
    try:
        parts = value.__reduce_ex__(4)
    except Exception:
        return [getattr(value, "__dict__", None)]
    if isinstance(parts, str):
        return [parts]
    return [*parts[1:3], *(list(items) for items in parts[3:5] if items is not None)]


class Digest:
    """A function counts by its code, its defaults and the variables that it has enclosed, but not
    by the globals that it reads. `names` are those that any such code uses."""

    def __init__(self, value: Any) -> None:
        self.names: set[str] = set()
        self._known: dict[int, tuple[Any, bytes]] = {}
        self.text = self._of(value, 0).hex()

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, types.CodeType):
            self.names.update(value.co_names)
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, types.FunctionType):
            code = [value.__qualname__, value.__code__]
            return [*code, value.__defaults__, value.__kwdefaults__, _closure(value)]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            members = [sorted(vars(kind).items()) for kind in value.__mro__]
            methods = [m for own in members for _, m in own if isinstance(m, types.FunctionType)]
            return [value.__qualname__, *(method.__code__ for method in methods)]
        if isinstance(value, np.ndarray):
            items = value.ravel().tolist() if value.dtype.hasobject else value.tobytes()
            return [str(value.dtype), value.shape, items]
        if isinstance(value, Mapping):
            return [part for pair in value.items() for part in pair]
        if isinstance(value, list | tuple | set | frozenset):
            return list(value)
        return [type(value), *_reduced(value)]

    def _of(self, value: Any, depth: int) -> bytes:
        if isinstance(value, bytes | bytearray):
            text = bytes(value)
        elif isinstance(value, _PLAIN):
            text = repr(value).encode()
        elif id(value) in self._known or depth == _DEEPEST:
            return self._known.get(id(value), (None, b""))[1]
        else:
            # The entry ends a circle, and keeps the value alive so that its id stays its own.
            self._known[id(value)] = (value, b"")
            parts = [self._of(part, depth + 1) for part in self._parts(value)]
            text = b",".join(sorted(parts) if isinstance(value, set | frozenset) else parts)
        digest = hashlib.blake2b(text, digest_size=8).digest()
        if id(value) in self._known:
            self._known[id(value)] = (value, digest)
        return digest
