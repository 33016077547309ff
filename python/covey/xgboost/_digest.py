"""A checksum of Python values, functions among them, that is the same in every run of a program."""

import hashlib
import site
import sys
import sysconfig
import types
from collections.abc import Mapping
from typing import Any

import numpy as np

_DEEPEST = 16
_INSTALLED = (
    "<frozen",
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_PLAIN = (type(None), bool, int, float, complex, str, np.generic)


def _closure(function: types.FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        try:
            values.append(cell.cell_contents)
        except ValueError:
            values.append(None)
    return values


def _names(code: types.CodeType) -> list[str]:
    inner = (one for one in code.co_consts if isinstance(one, types.CodeType))
    return [*code.co_names, *(name for one in inner for name in _names(one))]


def _is_own(module: Any) -> bool:
    """Whether it belongs to the program, and not to an installed package."""
    path = getattr(module, "__file__", None) or ""
    name = getattr(module, "__name__", "")
    return name == "__main__" or not (
        path.startswith(_INSTALLED) or name in sys.builtin_module_names
    )


def _variables(function: types.FunctionType) -> list[Any]:
    """Those that it reads. For the program's own function they include the globals, such as a
    script's loop variables, and what it names in the program's own modules."""
    found = _closure(function)
    if function.__code__.co_filename.startswith(_INSTALLED):
        return found
    names = _names(function.__code__)
    found += [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [vars(one) for one in found if isinstance(one, types.ModuleType) and _is_own(one)]
    return [*found, *(module[name] for module in modules for name in names if name in module)]


def _members(kind: type) -> list[Any]:
    """An installed class counts by its methods' code alone."""
    members = sorted(vars(kind).items())
    if not _is_own(sys.modules.get(kind.__module__)):
        return [one.__code__ for _, one in members if isinstance(one, types.FunctionType)]
    found = [(name, getattr(one, "__func__", getattr(one, "fget", one))) for name, one in members]
    return [
        (name, one)
        for name, one in found
        if isinstance(one, types.FunctionType) or not name.startswith(("__", "_abc_"))
    ]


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
    """A function counts by its code, its defaults and the variables that it reads. `names` are
    those that any such code uses."""

    def __init__(self, value: Any) -> None:
        self.names: set[str] = set()
        self._known: dict[int, tuple[Any, bytes]] = {}
        self.text = self._of(value, 0).hex()

    def _parts(self, value: Any) -> list[Any]:
        if isinstance(value, types.CodeType):
            self.names.update(value.co_names)
            return [value.co_code, value.co_names, value.co_consts]
        if isinstance(value, types.FunctionType):
            defaults = [value.__defaults__, value.__kwdefaults__]
            return [value.__qualname__, value.__code__, *defaults, _variables(value)]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, type):
            return [value.__qualname__, *map(_members, value.__mro__)]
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
