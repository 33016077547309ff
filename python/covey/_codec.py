"""A state's values as bytes, in a form that can name no class and so runs no code when it is read.

docs/reference/formats.md has the layout.
"""

import dataclasses
import json
import math
import sys
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from covey._arrays import Array
from covey._errors import InputError, MismatchError, OutOfMemoryError, UnsupportedError
from covey._native import c

VERSION = 2
MAX_DEPTH = 100
_ALIGNMENT = 64
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (Counter, OrderedDict, dict)}


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_a(value: object, *classes: str) -> bool:
    """Tests the class by its name, since importing those parts of PyTorch takes seconds."""
    return any(
        kind.__name__ in classes and kind.__module__.startswith("torch.")
        for kind in type(value).__mro__
    )


def name_of(path: tuple[Any, ...]) -> str:
    return f"state.{path[0]}{''.join(f'[{key!r}]' for key in path[1:])}"


def sharding_refusal(name: str, kind: str) -> UnsupportedError:
    return UnsupportedError(
        f"{name} is sharded over the workers ({kind}), so part of it would be lost with a worker; "
        "a state holds no DTensor or FSDP model: give every worker the whole model, or save it "
        "with torch.distributed.checkpoint"
    )


def _tensor_over(data: Array, dtype: Any, shape: list[int]) -> Any:
    import torch

    if len(data) == 0:
        return torch.empty(shape, dtype=dtype, device="cpu")
    return torch.from_numpy(data).view(dtype).view(shape)


def _address_if_packed(value: Any) -> int | None:
    """The address of an array or a tensor, if main memory has its bytes just as they are stored."""
    if isinstance(value, np.ndarray):
        return value.ctypes.data if value.flags.c_contiguous else None
    is_packed = value.is_cpu and value.is_contiguous() and not (value.is_conj() or value.is_neg())
    return int(value.data_ptr()) if is_packed else None


def check_memory(error: Exception, place: str) -> None:
    """PyTorch reports a failed allocation as a RuntimeError, and may wrap that in another."""
    if any(words in str(error) for words in ["out of memory", "can't allocate memory"]):
        raise OutOfMemoryError(
            f"{place}: there is not enough memory to load the state, though nothing is wrong with "
            f"what is stored; free some and start again ({str(error).strip()})"
        ) from error


class Encoding:
    """Refers to the arrays and tensors among the values, which `write` then copies once."""

    def __init__(
        self, values: dict[str, Any], generators: dict[str, Array] | None = None, **header: Any
    ) -> None:
        self._arrays: list[tuple[int, Any]] = []
        self._end = 0
        header["values"] = {name: self._encode(value, (name,)) for name, value in values.items()}
        self._fields = {"version": VERSION, **header}
        self.gpus = {one.device for _, one in self._arrays if getattr(one, "is_cuda", False)}
        self.set_generators(generators or {})

    def set_generators(self, generators: dict[str, Array]) -> None:
        """They come last, so an encoding that was made without them can get them later."""
        self._fields["generators"] = self._encode(generators, ("generators",))
        self._header = json.dumps(self._fields).encode()
        self._start = _aligned(8 + len(self._header))
        self.size = self._start + self._end

    def copy_all_but(self, is_kept: Callable[[Any], bool]) -> list[Any]:
        """Copies all but the tensors that `is_kept` accepts, and returns those."""
        kept = []
        for i, (offset, value) in enumerate(self._arrays):
            if isinstance(value, np.ndarray):
                self._arrays[i] = (offset, value.copy())
            elif is_kept(value):
                kept.append(value)
            else:
                self._arrays[i] = (offset, value.clone())
        return kept

    def write(self, room: Array, group: Any = None) -> None:
        """Writes the bytes. `group`, if given, is the handle of a group whose threads are idle and
        can share the copying."""
        head = len(self._header).to_bytes(8, "little") + self._header
        room[: self._start] = np.frombuffer(head.ljust(self._start, b"\0"), np.uint8)
        blocks = []
        for offset, value in self._arrays:
            start, size = self._start + offset, value.nbytes
            if size % _ALIGNMENT:
                room[start + size : _aligned(start + size)] = 0
            if (address := _address_if_packed(value)) is not None:
                blocks.append((address, start, size))
            elif isinstance(value, np.ndarray):
                np.ndarray(value.shape, value.dtype, room[start : start + size].data)[...] = value
            else:
                target = _tensor_over(room[start : start + size], value.dtype, value.shape)
                target.copy_(value, non_blocking=value.is_cuda)
        columns = np.array(blocks, np.uint64).reshape(-1, 3).T.copy()
        c.py_copy_blocks(group, room, len(blocks), *columns)
        self.wait_for_gpus()

    def wait_for_gpus(self) -> None:
        for device in self.gpus:
            sys.modules["torch"].cuda.synchronize(device)

    def _place(self, value: Any) -> int:
        self._arrays.append((self._end, value))
        self._end += _aligned(value.nbytes)
        return self._arrays[-1][0]

    def _encode_tensor(self, value: Any, path: tuple[Any, ...]) -> Any:
        torch = sys.modules["torch"]
        if torch.nn.parameter.is_lazy(value):
            raise _refusal(path, "is not initialised; pass a batch through the model first")
        is_plain = type(value) in (torch.Tensor, torch.nn.Parameter)
        if not is_plain and is_a(value, "DTensor", "ShardedTensor"):
            raise sharding_refusal(name_of(path), type(value).__name__)
        if value.is_sparse:
            value = value.detach().coalesce()
            parts = [self._encode_tensor(part, path) for part in (value.indices(), value.values())]
            return ["sparse", *parts, list(value.shape)]
        if value.layout != torch.strided or value.is_quantized or value.is_meta:
            raise _refusal(path, "is neither a dense tensor nor a sparse one of coordinates")
        dtype = str(value.dtype).removeprefix("torch.")
        data = value.detach()
        # A subclass runs code of its own for a copy, which must not fail once a commit is agreed.
        if type(data) is not torch.Tensor:
            data = torch.empty(data.shape, dtype=data.dtype, device="cpu")
            data.copy_(value.detach())
        return ["tensor", dtype, list(value.shape), self._place(data), value.device.type]

    def _encode(self, value: Any, path: tuple[Any, ...]) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if is_tensor(value):
            return self._encode_tensor(value, path)
        if len(path) > MAX_DEPTH:
            raise _refusal(path[:3], f"holds itself, or is nested over {MAX_DEPTH} deep")
        if type(value) is np.ndarray or isinstance(value, np.generic):
            array = np.asarray(value)
            if array.dtype.kind not in "biufcmMSU":
                raise _refusal(path, f"is an array of {array.dtype}, and not of numbers or text")
            tag = "array" if array is value else "scalar"
            return [tag, array.dtype.str, list(array.shape), self._place(array)]
        if type(value) is bytes:
            return ["bytes", "|u1", [len(value)], self._place(np.frombuffer(value, np.uint8))]
        if type(value) in _SEQUENCES.values() or type(value).__name__ == "Size":
            items = [self._encode(item, (*path, i)) for i, item in enumerate(value)]
            if isinstance(value, deque):
                return ["deque", items, value.maxlen]
            return ["tuple" if isinstance(value, tuple) else type(value).__name__, items]
        if isinstance(value, dict):
            name = next(name for name, kind in _MAPPINGS.items() if isinstance(value, kind))
            pairs = [
                [self._encode(key, path), self._encode(item, (*path, key))]
                for key, item in value.items()
            ]
            # A module's state_dict keeps its layers' versions there.
            return [name, pairs, self._encode(getattr(value, "_metadata", None), path)]
        raise _refusal(
            path,
            f"is a {type(value).__name__}; a state holds numbers, text, arrays, tensors, the "
            "built-in containers of those, and objects with state_dict and load_state_dict",
        )


def _refusal(path: tuple[Any, ...], cause: str) -> TypeError:
    return TypeError(f"{name_of(path)} {cause}")


@dataclasses.dataclass(eq=False, slots=True)
class Borrowed:
    """An array or a tensor that is still in the commit's own memory, to be copied from there."""

    view: Any
    device: str  # the kind that it was saved from

    def copy(self, beside: Any = None) -> Any:
        """A tensor that was on an accelerator goes to the device of `beside`, or else to the
        current GPU."""
        if isinstance(self.view, np.ndarray):
            return self.view.copy()
        if self.device != "cpu" and is_tensor(beside) and not beside.is_cpu:
            return self.view.to(beside.device)
        has_gpu = self.device == "cuda" and sys.modules["torch"].cuda.is_available()
        return self.view.to("cuda") if has_gpu else self.view.clone()


def owned(value: Any, beside: Any = None) -> Any:
    """A decoded value with a copy in place of each `Borrowed`. It changes dicts in place."""
    if isinstance(value, Borrowed):
        return value.copy(beside)
    if isinstance(value, dict):
        for key, item in value.items():
            value[key] = owned(item, beside)
    elif isinstance(value, deque):
        return deque((owned(item, beside) for item in value), value.maxlen)
    elif type(value) in _SEQUENCES.values():
        return type(value)(owned(item, beside) for item in value)
    return value


def _cut(data: Array, offset: int, shape: list[int], item_bytes: int) -> Array:
    end = offset + math.prod(shape) * item_bytes
    if not 0 <= offset <= end <= len(data):
        raise ValueError("an array lies outside the data")
    return data[offset:end]


def _decode_tensor(data: Array, tag: str, *parts: Any) -> Any:
    import torch

    if tag == "sparse":
        indices, values = (owned(_decode(data, part)) for part in parts[:2])
        return torch.sparse_coo_tensor(
            indices, values, parts[2], device=values.device, check_invariants=True
        )
    name, shape, offset, device = parts
    dtype = vars(torch)[name]
    return Borrowed(_tensor_over(_cut(data, offset, shape, dtype.itemsize), dtype, shape), device)


def _decode(data: Array, node: Any) -> Any:
    if not isinstance(node, list):
        return node
    tag, *parts = node
    if tag in ("tensor", "sparse"):
        return _decode_tensor(data, tag, *parts)
    if tag in ("array", "scalar", "bytes"):
        dtype, shape = np.dtype(parts[0]), parts[1]
        array = _cut(data, parts[2], shape, dtype.itemsize).view(dtype).reshape(shape)
        if tag == "array":
            return Borrowed(array, "cpu")
        return array.copy()[()] if tag == "scalar" else array.tobytes()
    if tag in _SEQUENCES:
        items = [_decode(data, item) for item in parts[0]]
        return _SEQUENCES[tag](owned(items) if tag.endswith("set") else items, *parts[1:])
    pairs = {owned(_decode(data, key)): _decode(data, item) for key, item in parts[0]}
    mapping = _MAPPINGS[tag](pairs)
    if parts[1] is not None and tag != "dict":
        mapping._metadata = owned(_decode(data, parts[1]))
    return mapping


def decode_borrowing(blob: Array, place: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values, with a `Borrowed` for each array and dense tensor, and the rest of the header."""
    try:
        length = int.from_bytes(blob[:8].tobytes(), "little")
        header = json.loads(blob[8 : 8 + length].tobytes())
        if header["version"] > VERSION:
            raise MismatchError(f"{place}: a later Covey wrote this state; upgrade to open it")
        data = blob[_aligned(8 + length) :]
        header["generators"] = dict(owned(_decode(data, header.get("generators"))) or {})
        return {name: _decode(data, node) for name, node in header.pop("values").items()}, header
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        check_memory(error, place)
        raise InputError(f"{place}: damaged: the state cannot be read ({error!r})") from error


def decode(blob: Array, place: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Copies of the values, and the rest of the header."""
    values, header = decode_borrowing(blob, place)
    return owned(values), header
