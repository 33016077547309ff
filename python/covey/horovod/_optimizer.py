"""Optimisers that combine the workers' gradients before each step, or their steps after it."""

import contextlib
import math
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from covey._arrays import integer
from covey._errors import ArgumentError
from covey.horovod import _calls, _ops
from covey.horovod._calls import Address
from covey.horovod._compression import AnyCompressor, Compression
from covey.horovod._process_sets import ProcessSet, global_process_set, world
from covey.horovod._reductions import Adasum, Average, ReduceOp, Reduction
from covey.horovod._sender import Sender
from covey.horovod._team import even_shares
from covey.torch._gradients import shared


class _Distributed:
    """Its subclasses come before the optimiser's own class among the bases."""

    param_groups: list[dict[str, Any]]
    state: dict[Any, Any]
    backward_passes_per_step: int
    process_set: ProcessSet
    _compression: AnyCompressor

    def set_backward_passes_per_step(self, passes: int) -> None:
        self.backward_passes_per_step = integer("backward_passes_per_step", passes, 1)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """In place, since the wrapped optimiser, and so its scheduler, has the same groups."""
        groups, state = self.param_groups, self.state
        super().load_state_dict(state_dict)  # type: ignore[misc]
        for kept, loaded in zip([*groups, state], [*self.param_groups, self.state], strict=True):
            kept.clear()
            kept.update(loaded)
        self.param_groups, self.state = groups, state

    def _is_shared(self) -> bool:
        return world.size > 1 and bool(self.process_set.included())


class _OfGradients(_Distributed):
    _sender: Sender
    _skips = False

    def synchronize(self) -> None:
        """Waits for the combined gradients now, as before they are clipped."""
        self._sender.synchronize()

    @contextlib.contextmanager
    def skip_synchronize(self) -> Iterator[None]:
        """For a step after `synchronize`."""
        self._skips = True
        try:
            yield
        finally:
            self._skips = False

    def zero_grad(self, *arguments: Any, **options: Any) -> None:
        self._sender.start_counting()
        self._sender.has_synchronized = False
        super().zero_grad(*arguments, **options)  # type: ignore[misc]

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        def combined() -> Any:
            assert closure is not None
            self._sender.has_synchronized = False
            loss = closure()
            if not self._sender.has_synchronized:
                self.synchronize()
            if loss is None or not self._is_shared():
                return loss
            # An optimiser such as L-BFGS decides by it, and must do so alike on all workers.
            device = loss.device if isinstance(loss, Tensor) else "cpu"
            own = torch.as_tensor(loss, device=device).detach()
            return _ops.allreduce(own, process_set=self.process_set)

        if closure is None and not self._skips:
            if self._sender.has_synchronized:
                warnings.warn(
                    "optimizer.step() called without optimizer.skip_synchronize() after "
                    "optimizer.synchronize(), so the gradients are combined a second time",
                    stacklevel=2,
                )
            self.synchronize()
        try:
            arguments = [] if closure is None else [closure if self._skips else combined]
            return super().step(*arguments)  # type: ignore[misc]
        finally:
            self._sender.has_synchronized = False


class _OfSteps(_Distributed):
    """Each worker steps by its own gradients, and Adasum combines the changes."""

    def synchronize(self) -> None:
        """The gradients stay the worker's own."""

    def skip_synchronize(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        groups = self.param_groups if self._is_shared() else []
        parameters = shared(one for group in groups for one in group["params"])
        starts = [parameter.detach().clone() for parameter in parameters]
        loss = super().step(*([] if closure is None else [closure]))  # type: ignore[misc]
        if not parameters:
            return loss
        with torch.no_grad():
            pairs = list(zip(parameters, starts, strict=True))
            changes = [self._compression.compress(now - start) for now, start in pairs]
            own = [change for change, _ in changes]
            call = _calls.allreduce(
                Address(self.process_set), own, Reduction(Adasum), "view"
            ).wait()
            for (now, start), (_, context), total in zip(pairs, changes, call.results, strict=True):
                now.copy_(start + self._compression.decompress(total, context))
        return loss


def _read_names(parameters: list[Tensor], named: Iterable[Any] | None) -> dict[Tensor, str]:
    """A parameter without a name of its own goes by its place."""
    pairs = list(named or [])
    if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs):
        raise ArgumentError("named_parameters must hold pairs, as model.named_parameters() gives")
    uses = Counter(name for name, _ in pairs)
    names = {parameter: str(name) for name, parameter in pairs if uses[name] == 1}
    return {one: names.get(one, f"noname.{place}") for place, one in enumerate(parameters)}


def _read_groups(parameters: list[Tensor], groups: Any) -> list[list[Tensor]]:
    trained = shared(parameters)
    if not groups:
        return []
    if not isinstance(groups, list):
        rest = iter(trained)
        sizes = even_shares(len(trained), integer("groups", groups, 1))
        return [[next(rest) for _ in range(size)] for size in sizes]
    lists = [list(group) for group in groups]
    members = [one for group in lists for one in group]
    if not all(isinstance(one, Tensor) for one in members) or len(set(members)) < len(members):
        raise ArgumentError("groups must be a number, or lists of parameters with none twice")
    known = set(trained)
    return [[one for one in group if one in known] for group in lists]


def DistributedOptimizer(
    optimizer: torch.optim.Optimizer,
    named_parameters: Iterable[tuple[str, Tensor]] | None = None,
    compression: AnyCompressor = Compression.none,
    backward_passes_per_step: int = 1,
    op: ReduceOp = Average,
    gradient_predivide_factor: float = 1.0,
    num_groups: int = 0,
    groups: int | list[list[Tensor]] | None = None,
    sparse_as_dense: bool = False,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """An optimiser of a subclass of `optimizer`'s, which shares its parameters and its state.

    A gradient is sent as soon as `backward_passes_per_step` passes have added to it and to the rest
    of its group. `step` sends the others, and waits for all. `groups` is their number, or lists of
    parameters. Workers outside `process_set` step by their own gradients.
    """
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise TypeError(f"optimizer must be PyTorch's, not a {type(optimizer).__name__}")
    if not isinstance(process_set, ProcessSet):
        raise TypeError(f"process_set must be a ProcessSet, not {type(process_set).__name__}")
    op, factor = _calls.read_op(None, op), float(gradient_predivide_factor)
    if factor != 1 and (op != Average or not 0 < factor < math.inf):
        raise ArgumentError("gradient_predivide_factor must be above 0, and goes with Average")
    if num_groups:
        warnings.warn("use groups in place of num_groups", DeprecationWarning, stacklevel=2)
    parameters = [one for group in optimizer.param_groups for one in group["params"]]
    grouped = _read_groups(parameters, num_groups or None if groups is None else groups)
    plain = next(kind for kind in type(optimizer).__mro__ if not issubclass(kind, _Distributed))
    bases = (_OfSteps if op == Adasum else _OfGradients, plain)
    result: Any = object.__new__(type(type(optimizer).__name__, bases, {}))
    # A scheduler may have put a `step` of its own on the instance.
    vars(result).update({name: value for name, value in vars(optimizer).items() if name != "step"})
    result.set_backward_passes_per_step(backward_passes_per_step)
    result.op, result.gradient_predivide_factor = op, factor
    result.sparse_as_dense, result.process_set = sparse_as_dense, process_set
    result._compression = compression
    result._parameter_names = _read_names(parameters, named_parameters)
    if op != Adasum:
        result._sender = Sender(result, grouped)
    return result
