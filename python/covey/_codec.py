"""A state's values as bytes, in a form that can name no class and so runs no code when it is read.

docs/formats.md has the layout.
"""

import json
import math
import sys
from collections import Counter, OrderedDict, deque
from typing import Any

import numpy as np

from covey._arrays import Array
from covey._errors import InputError, MismatchError

VERSION = 1
MAX_DEPTH = 100
_ALIGNMENT = 64
_SEQUENCES: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (Counter, OrderedDict, dict)}


def _aligned(size: int) -> int:
    return size + -size % _ALIGNMENT


def is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _tensor_over(data: Array, dtype: Any, shape: list[int]) -> Any:
    import torch

    if len(data) == 0:
        return torch.empty(shape, dtype=dtype)
    return torch.from_numpy(data).view(dtype).view(shape)


class Encoding:
    """Refers to the arrays and tensors among the values, which `write` then copies once."""

    def __init__(self, values: dict[str, Any], **header: Any) -> None:
        self._arrays: list[tuple[int, Any]] = []
        self._end = 0
        tree = {name: self._encode(value, (name,)) for name, value in values.items()}
        self._header = json.dumps({"version": VERSION, **header, "values": tree}).encode()
        self._start = _aligned(8 + len(self._header))
        self.size = self._start + self._end

    def write(self, room: Array) -> None:
        head = len(self._header).to_bytes(8, "little") + self._header
        room[: self._start] = np.frombuffer(head.ljust(self._start, b"\0"), np.uint8)
        for offset, value in self._arrays:
            start = self._start + offset
            data = room[start : start + value.nbytes]
            room[start + value.nbytes : _aligned(start + value.nbytes)] = 0
            if isinstance(value, np.ndarray):
                np.ndarray(value.shape, value.dtype, data.data)[...] = value
            else:
                _tensor_over(data, value.dtype, value.shape).copy_(value)

    def _place(self, value: Any) -> int:
        self._arrays.append((self._end, value))
        self._end += _aligned(value.nbytes)
        return self._arrays[-1][0]

    def _encode_tensor(self, value: Any, path: tuple[Any, ...]) -> Any:
        torch = sys.modules["torch"]
        if torch.nn.parameter.is_lazy(value):
            raise _refusal(path, "is not initialised; pass a batch through the model first")
        if value.is_sparse:
            value = value.detach().coalesce()
            parts = [self._encode_tensor(part, path) for part in (value.indices(), value.values())]
            return ["sparse", *parts, list(value.shape)]
        if value.layout != torch.strided or value.is_quantized or value.is_meta:
            raise _refusal(path, "is neither a dense tensor nor a sparse one of coordinates")
        dtype = str(value.dtype).removeprefix("torch.")
        return ["tensor", dtype, list(value.shape), self._place(value.detach()), value.device.type]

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
    return TypeError(f"state.{path[0]}{''.join(f'[{key!r}]' for key in path[1:])} {cause}")


def _cut(data: Array, offset: int, shape: list[int], item_bytes: int) -> Array:
    end = offset + math.prod(shape) * item_bytes
    if not 0 <= offset <= end <= len(data):
        raise ValueError("an array lies outside the data")
    return data[offset:end].copy()


def _decode_tensor(data: Array, tag: str, *parts: Any) -> Any:
    import torch

    if tag == "sparse":
        indices, values = (_decode(data, part) for part in parts[:2])
        return torch.sparse_coo_tensor(indices, values, parts[2], check_invariants=True)
    name, shape, offset, device = parts
    dtype = vars(torch)[name]
    tensor = _tensor_over(_cut(data, offset, shape, dtype.itemsize), dtype, shape)
    return tensor.to(device) if device == "cuda" and torch.cuda.is_available() else tensor


def _decode(data: Array, node: Any) -> Any:
    if not isinstance(node, list):
        return node
    tag, *parts = node
    if tag in ("tensor", "sparse"):
        return _decode_tensor(data, tag, *parts)
    if tag in ("array", "scalar", "bytes"):
        dtype, shape = np.dtype(parts[0]), parts[1]
        array = _cut(data, parts[2], shape, dtype.itemsize).view(dtype).reshape(shape)
        return array if tag == "array" else array[()] if tag == "scalar" else array.tobytes()
    if tag in _SEQUENCES:
        return _SEQUENCES[tag]([_decode(data, item) for item in parts[0]], *parts[1:])
    mapping = _MAPPINGS[tag]({_decode(data, key): _decode(data, item) for key, item in parts[0]})
    if parts[1] is not None and tag != "dict":
        mapping._metadata = _decode(data, parts[1])
    return mapping


def decode(blob: Array, place: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Copies of the values, and the rest of the header."""
    try:
        length = int.from_bytes(blob[:8].tobytes(), "little")
        header = json.loads(blob[8 : 8 + length].tobytes())
        if header["version"] > VERSION:
            raise MismatchError(f"{place}: a later Covey wrote this state; upgrade to open it")
        data = blob[_aligned(8 + length) :]
        return {name: _decode(data, node) for name, node in header.pop("values").items()}, header
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(f"{place}: damaged: the state cannot be read ({error!r})") from error
