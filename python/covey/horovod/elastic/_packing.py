"""Ordinary Python objects as values that a commit can hold.

They are pickled, but a checkpoint should not be able to name code of its choice. So only some
classes and functions are admitted: those in the values that the program started with, the program's
own classes, modules of PyTorch's, and plain value types.
"""

import copyreg
import io
import pickle
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from covey import _codec, _values
from covey._errors import MismatchError

_PLAIN_MODULES = {"builtins", "collections", "datetime", "decimal", "fractions", "pathlib", "uuid"}
_PLAIN_CLASSES = (torch.nn.Module, torch.Size, torch.device, types.SimpleNamespace)
_LIBRARY = sysconfig.get_path("stdlib")
_CODE = (type, types.FunctionType, types.BuiltinFunctionType)

Packed = tuple[bytes, list[Any]]  # a pickle, and the arrays and tensors that it refers to


def is_plain(name: str, value: Any) -> bool:
    """Whether a state can hold it as it is."""
    try:
        _codec.Encoding({name: _values.contents_of(value)})
    except TypeError:
        return False
    return True


def _is_code(obj: Any) -> bool:
    """A built-in method of an object is none, since it has that object's data."""
    owner = obj.__self__ if isinstance(obj, types.BuiltinFunctionType) else None
    is_compiled = type(obj).__name__ == "cython_function_or_method"
    return (is_compiled or isinstance(obj, _CODE)) and isinstance(
        owner, types.ModuleType | type | None
    )


def _is_admitted(code: Any) -> bool:
    if not isinstance(code, type):
        return False
    if code.__module__.partition(".")[0] in _PLAIN_MODULES or issubclass(code, _PLAIN_CLASSES):
        return True
    path = getattr(sys.modules.get(code.__module__), "__file__", None) or _LIBRARY
    is_installed = path.startswith(_LIBRARY) or "-packages/" in path
    return code.__module__ == "__main__" or not is_installed


def _find(name: str) -> Any:
    """A class that is admitted, or None. It imports nothing."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if _is_admitted(found) else None


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, refer: Callable[[Any], Any]) -> None:
        super().__init__(file, 4)
        self._refer = refer

    def persistent_id(self, obj: Any) -> Any:
        return self._refer(obj)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, resolve: Callable[..., Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._resolve = resolve

    def persistent_load(self, pid: Any) -> Any:
        return self._resolve(*pid)

    def find_class(self, module: str, name: str) -> Any:
        return self._resolve("code", f"{module}:{name}")


class Packer:
    def __init__(self) -> None:
        self.is_learning = True  # until the first sync, while the values are the program's own
        self._code: dict[str, Any] = {}
        # Models and the like inside ordinary objects, for the state to hold and restore in place.
        self.inner: dict[str, Any] = {}

    def _name_of(self, code: Any) -> str:
        known = next((name for name, one in self._code.items() if one is code), None)
        name = known or f"{code.__module__}:{code.__qualname__}"
        if known or _find(name) is code:
            return name
        if not self.is_learning:
            raise TypeError(
                f"it needs {name}, which a checkpoint may name only if a value had it at the start"
            )
        # Lambdas share their name.
        while name in self._code:
            name += "+"
        self._code[name] = code
        return name

    def pack(self, name: str, value: Any, held: dict[str, Any] | None) -> Packed:
        """`held` are the objects that the state holds itself. The pickle only refers to them, and
        to their parameters. Without them, it has a copy of everything."""
        arrays: dict[int, tuple[int, Any]] = {}
        anchors = {id(one): path for path, one in self._anchors(held).items()}

        def refer(obj: Any) -> Any:
            if _is_code(obj):
                return ("code", self._name_of(obj))
            if isinstance(obj, torch.dtype):
                return ("dtype", str(obj).removeprefix("torch."))
            is_new = held is not None and self.is_learning and id(obj) not in anchors
            if is_new and _values.is_object(obj) and hasattr(obj, "state_dict"):
                anchors[id(obj)] = f"inner object {len(self.inner)}"
                self.inner[anchors[id(obj)]] = obj
            if id(obj) in anchors:
                return ("held", anchors[id(obj)])
            if isinstance(obj, torch.Tensor | np.ndarray | np.generic) and is_plain(name, obj):
                place = arrays.setdefault(id(obj), (len(arrays), obj))[0]
                if isinstance(obj, torch.nn.Parameter):
                    return ("array", place, obj.requires_grad)
                return ("array", place)
            return None

        file = io.BytesIO()
        try:
            _Pickler(file, refer).dump(value)
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise TypeError(f"state.{name} cannot be saved: {error}") from error
        return file.getvalue(), [array for _, array in arrays.values()]

    def _anchors(self, held: dict[str, Any] | None) -> dict[str, Any]:
        found = {} if held is None else held | self.inner
        for name, value in list(found.items()):
            if isinstance(value, torch.nn.Module):
                found |= {f"{name}.{path}": one for path, one in value.named_parameters()}
        return found

    def unpack(self, name: str, packed: Packed, held: dict[str, Any] | None) -> Any:
        arrays, anchors = list(packed[1]), self._anchors(held)

        def resolve(kind: str, key: Any, requires_grad: bool | None = None) -> Any:
            if kind == "array":
                if requires_grad is not None and not isinstance(arrays[key], torch.nn.Parameter):
                    arrays[key] = torch.nn.Parameter(arrays[key], requires_grad)
                return arrays[key]
            if kind == "dtype" and isinstance(vars(torch).get(key), torch.dtype):
                return vars(torch)[key]
            found = anchors.get(key) if kind == "held" else self._code.get(key, _find(key))
            if found is None:
                raise MismatchError(
                    f"state.{name} was saved with {key}, which this program's state does not have; "
                    "give it such a value at the start, or use a new folder"
                )
            return found

        return _Unpickler(packed[0], resolve).load()


def _has_only_attributes(value: Any) -> bool:
    if isinstance(value, _CODE) or hasattr(value, "__setstate__") or not hasattr(value, "__dict__"):
        return False
    reduced: list[Any] = [*value.__reduce_ex__(4), None]
    maker, arguments, state, *items = reduced
    is_bare = maker is vars(copyreg)["__newobj__"] and len(arguments) == 1
    return is_bare and isinstance(state, dict | None) and not any(items)


def put_back(old: Any, new: Any) -> Any:
    """In place where it can, since the program may hold other references to the old object."""
    if type(old) is not type(new) or old is new:
        return new
    if isinstance(old, list | deque | dict | set):
        return _values._refill(old, new)
    if not _has_only_attributes(new):
        return new
    _values._refill(vars(old), vars(new))
    return old
