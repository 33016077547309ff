"""What is done to a tensor before and after it travels."""

from typing import Any, Protocol

from torch import Tensor


class Compressor(Protocol):
    def compress(self, tensor: Tensor) -> tuple[Tensor, Any]: ...
    def decompress(self, tensor: Tensor, ctx: Any) -> Tensor: ...


class _Unchanged:
    def compress(self, tensor: Tensor) -> tuple[Tensor, Any]:
        return tensor, None

    def decompress(self, tensor: Tensor, ctx: Any) -> Tensor:
        return tensor


class _Half:
    def compress(self, tensor: Tensor) -> tuple[Tensor, Any]:
        return tensor.half() if tensor.is_floating_point() else tensor, tensor.dtype

    def decompress(self, tensor: Tensor, ctx: Any) -> Tensor:
        return tensor.to(ctx)


class Compression:
    none: Compressor = _Unchanged()
    fp16: Compressor = _Half()
