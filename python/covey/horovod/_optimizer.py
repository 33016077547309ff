"""An optimiser that combines the workers' gradients before each step."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from covey._arrays import integer
from covey._errors import ArgumentError
from covey._group import init
from covey.horovod import _ops
from covey.horovod._compression import Compression, Compressor
from covey.torch import _gradients


class _Distributed:
    """Comes before the optimiser's own class among the bases."""

    param_groups: list[dict[str, Any]]
    state: dict[Any, Any]
    backward_passes_per_step: int
    _compression: Compressor
    _op: _ops.ReduceOp
    _predivide: float
    _sparse_as_dense: bool
    _skips = False

    def set_backward_passes_per_step(self, passes: int) -> None:
        self.backward_passes_per_step = passes

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """In place, since the wrapped optimiser, and so its scheduler, has the same groups."""
        groups, state = self.param_groups, self.state
        super().load_state_dict(state_dict)  # type: ignore[misc]
        for kept, loaded in zip([*groups, state], [*self.param_groups, self.state], strict=True):
            kept.clear()
            kept.update(loaded)
        self.param_groups, self.state = groups, state

    def synchronize(self) -> None:
        """Combines the gradients now, as before they are clipped."""
        parameters = _gradients.shared(p for group in self.param_groups for p in group["params"])
        with torch.device("cpu"):
            present = _ops.fold(_gradients.presence(parameters), "sum")
        sparse = [p for p, marked in zip(parameters, present[1], strict=True) if marked]
        if self._sparse_as_dense:
            present[0] += present[1]
        scale = 1 / init().workers if self._op == _ops.Average else 1

        def add(flat: Tensor) -> Tensor:
            compressed, context = self._compression.compress(flat)
            total = self._compression.decompress(_ops.fold(compressed, "sum"), context)
            return total.mul_(self._predivide * scale)

        def gather(values: Tensor) -> Tensor:
            gathered = _ops.gather(values)[0]
            return gathered * (self._predivide * scale) if values.is_floating_point() else gathered

        _gradients.add_up(parameters, present, 1 / self._predivide, add, gather)
        for parameter in sparse if self._sparse_as_dense else []:
            assert parameter.grad is not None
            parameter.grad = parameter.grad.to_sparse(1)

    @contextlib.contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        self._skips = True
        try:
            yield
        finally:
            self._skips = False

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        def combined() -> Any:
            assert closure is not None
            loss = closure()
            self.synchronize()
            if loss is None:
                return None
            device = loss.device if isinstance(loss, Tensor) else "cpu"
            return _ops.allreduce(torch.as_tensor(loss, device=device).detach())

        if closure is None and not self._skips:
            self.synchronize()
        return super().step(None if closure is None else combined)  # type: ignore[misc]


def DistributedOptimizer(
    optimizer: torch.optim.Optimizer,
    named_parameters: Iterable[tuple[str, Tensor]] | None = None,
    compression: Compressor = Compression.none,
    backward_passes_per_step: int = 1,
    op: _ops.ReduceOp = _ops.Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: Any = None,
    sparse_as_dense: bool = False,
) -> Any:
    """An optimiser of a subclass of `optimizer`'s, which shares its parameters and its state.

    Gradients are combined in `step` or `synchronize`, however many backward passes came before. So
    the parameters' names, the number of passes and the groups change nothing.
    """
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError(f"optimizer must be PyTorch's, not a {type(optimizer).__name__}")
    if _ops.read_op(None, op) not in (_ops.Average, _ops.Sum):
        raise ArgumentError("gradients can only be averaged or added")
    if gradient_predivide_factor != 1 and (op != _ops.Average or gradient_predivide_factor <= 0):
        raise ArgumentError("gradient_predivide_factor must be above 0, and goes with Average")
    kind = type(optimizer)
    result: Any = object.__new__(type(kind.__name__, (_Distributed, kind), {}))
    # A scheduler may have put a `step` of its own on the instance.
    vars(result).update({name: value for name, value in vars(optimizer).items() if name != "step"})
    result.backward_passes_per_step = integer(
        "backward_passes_per_step", backward_passes_per_step, 1
    )
    result._compression, result._op = compression, op
    result._predivide, result._sparse_as_dense = gradient_predivide_factor, sparse_as_dense
    return result
