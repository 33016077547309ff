"""Sends an optimiser's gradients as the backward pass makes them, and collects their sums."""

import functools
import warnings
import weakref
from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from covey._group import signature
from covey.horovod import _calls, _engine
from covey.horovod._calls import Address
from covey.horovod._engine import Pending
from covey.horovod._matching import SPARSE, Notice
from covey.horovod._process_sets import world
from covey.horovod._reductions import Average, Reduction, Sum
from covey.horovod._work import Call
from covey.torch import _gradients

_DENSE, _ABSENT = "dense", "absent"
_INTS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_hooks = WeakIdKeyDictionary()  # a parameter has that of its latest optimiser alone
_by_label: dict[str, weakref.WeakSet["Sender"]] = {}


class _Sent(NamedTuple):
    pending: Pending
    context: Any  # of the compression


class _Complete(NamedTuple):
    """A gradient, as the backward pass has left it."""

    gradient: Tensor | None
    version: int
    bits: Tensor | None  # their sum, since a change through `.data` leaves the version

    @staticmethod
    def of(gradient: Tensor | None) -> "_Complete":
        if gradient is None:
            return _Complete(None, 0, None)
        values = gradient._values() if gradient.is_sparse else gradient.detach()
        values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
        return _Complete(gradient, gradient._version, values.view(_INTS[values.itemsize]).sum())


def _on_gradient(sender: "weakref.ref[Sender]", parameter: Tensor) -> None:
    if alive := sender():
        alive.count(parameter)


class Sender:
    """The optimiser's attributes have the options. A gradient travels under its parameter's name,
    and a label that tells the optimisers of a program apart."""

    def __init__(self, optimizer: Any, groups: list[list[Tensor]]) -> None:
        self._optimizer = weakref.proxy(optimizer)
        self._names: dict[Tensor, str] = optimizer._parameter_names
        self._label = f"{signature(sorted(self._names.values())) % 2**24:06x}"
        self._twins = _by_label.setdefault(self._label, weakref.WeakSet())
        self._twins.add(self)
        self._groups = {parameter: group for group in groups for parameter in group}
        self._hooked: set[Tensor] = set()
        self._passes: Counter[Tensor] = Counter()
        self._sent: dict[Tensor, _Sent] = {}
        self._complete: dict[Tensor, _Complete] = {}
        self._engine: _engine.Engine | None = None
        # What an earlier optimiser has sent on only some workers must not match this one's.
        self._number = 0
        if self._takes_part():
            assert self._engine
            made, key = self._engine.optimizers, (optimizer.process_set.process_set_id, self._label)
            self._number = made[key] = made[key] + 1
        self.has_synchronized = False
        self.parameters()

    def parameters(self) -> list[Tensor]:
        """Those that are trained now, which may have been added or thawed since the last call."""
        found = []
        for number, group in enumerate(self._optimizer.param_groups):
            for place, parameter in enumerate(group["params"]):
                if parameter not in self._names:
                    self._names[parameter] = f"noname.{number}.{place}"
            found += _gradients.shared(group["params"])
        found = [one for one in dict.fromkeys(found) if not torch.nn.parameter.is_lazy(one)]
        for parameter in found:
            if parameter not in self._hooked:
                self._hooked.add(parameter)
                if parameter in _hooks:
                    _hooks[parameter].remove()
                hook = functools.partial(_on_gradient, weakref.ref(self))
                _hooks[parameter] = parameter.register_post_accumulate_grad_hook(hook)
        return found

    def start_counting(self) -> None:
        self._passes.clear()

    def _takes_part(self) -> bool:
        if world.size == 1 or not self._optimizer.process_set.included():
            return False
        if (engine := _engine.current()) is not self._engine:
            self._engine, self._sent, self._complete, self._number = engine, {}, {}, 0
        return True

    def count(self, parameter: Tensor) -> None:
        """Optimisers with equal labels wait for their steps, whose order is the same everywhere."""
        self.has_synchronized = False
        self._passes[parameter] += 1
        passes = self._optimizer.backward_passes_per_step
        group = self._groups.get(parameter, [parameter])
        if not self._takes_part() or any(self._passes[one] < passes for one in group):
            return
        new = [one for one in group if one not in self._complete]
        for one in new:
            self._complete[one] = _Complete.of(one.grad)
        if len(self._twins) == 1:
            self._send(new, "")

    def _reduction(self) -> Reduction:
        op, factor = self._optimizer.op, self._optimizer.gradient_predivide_factor
        return Reduction(op, 1 / factor, factor) if op == Average else Reduction(op)

    def _prepare(self, parameter: Tensor, as_dense: bool) -> tuple[str, list[Tensor], Any]:
        """A sparse gradient only says that it is one, since another worker's may be dense."""
        gradient = parameter.grad
        if gradient is None:
            if isinstance(self._optimizer, torch.optim.SparseAdam) and not as_dense:
                return SPARSE, [], None
            layout, gradient = _ABSENT, torch.zeros_like(parameter)
        elif gradient.is_sparse and not as_dense:
            return SPARSE, [], None
        else:
            layout, gradient = _DENSE, gradient.to_dense() if gradient.is_sparse else gradient
        compressed, context = self._optimizer._compression.compress(gradient)
        return layout, [compressed], context

    def _send(self, parameters: list[Tensor], suffix: str, as_dense: bool = False) -> None:
        process_set, reduction = self._optimizer.process_set, self._reduction()
        as_dense = as_dense or self._optimizer.sparse_as_dense or reduction.op not in (Average, Sum)
        calls, contexts = [], []
        for parameter in parameters:
            layout, tensors, context = self._prepare(parameter, as_dense)
            key = f"allreduce.{self._names[parameter]} ({self._label}.{self._number}{suffix})"
            forms = _calls.forms_of(tensors, process_set)
            calls.append(Call(Notice(key, "allreduce", reduction, forms, layout), tensors, "view"))
            contexts.append(context)
        assert self._engine
        pendings = self._engine.submit(process_set, calls) if calls else []
        for parameter, pending, context in zip(parameters, pendings, contexts, strict=True):
            self._sent[parameter] = _Sent(pending, context)

    def _is_outdated(self, parameter: Tensor) -> bool:
        was, now = self._complete[parameter], _Complete.of(parameter.grad)
        return now.gradient is not was.gradient or now[1:] != was[1:]

    @torch.no_grad()
    def synchronize(self) -> None:
        parameters = self.parameters()
        try:
            if self._takes_part():
                self._combine(parameters)
        finally:
            self._sent, self._complete = {}, {}
            self.start_counting()
        self.has_synchronized = True

    def _combine(self, parameters: list[Tensor]) -> None:
        outdated = torch.tensor([any(map(self._is_outdated, self._sent))], device="cpu").int()
        self._send([one for one in parameters if one not in self._sent], "")
        to = Address(self._optimizer.process_set, f"changes ({self._label})")
        if _calls.allreduce(to, [outdated], Reduction(Sum)).wait().results[0]:
            warnings.warn(
                "the gradients changed after the backward pass had sent them, so they are sent "
                "again, which is slower; set backward_passes_per_step, call synchronize() before "
                "changing them, and freeze a model while another's loss passes through it",
                stacklevel=2,
            )
            self._send(parameters, ", again")
        layouts = {one: self._sent[one].pending.wait().owns for one in parameters}
        sparse = [one for one in parameters if SPARSE in layouts[one]]
        sparse.sort(key=self._names.__getitem__)
        self._send([one for one in sparse if _DENSE in layouts[one]], ", dense", as_dense=True)
        for parameter in sparse:
            if _DENSE not in layouts[parameter]:
                self._gather_rows(parameter)
        for parameter in parameters:
            pending, context = self._sent[parameter]
            if results := pending.wait().results:
                self._store(parameter, self._optimizer._compression.decompress(results[0], context))

    def _gather_rows(self, parameter: Tensor) -> None:
        process_set = self._optimizer.process_set
        to = Address(process_set, f"{self._names[parameter]} ({self._label})")
        own = [] if parameter.grad is None else [_gradients.rows_of(parameter.grad, 1)]
        parameter.grad = _gradients.gather_rows(
            parameter,
            own,
            lambda rows: _calls.allgather(to, [rows]).wait().results[0],
            1 / process_set.size() if self._optimizer.op == Average else 1,
        )

    def _store(self, parameter: Tensor, total: Tensor) -> None:
        gradient = parameter.grad
        was_sparse = gradient is not None and gradient.is_sparse
        if isinstance(self._optimizer, torch.optim.SparseAdam) or (
            was_sparse and self._optimizer.sparse_as_dense
        ):
            parameter.grad = total.to_sparse(1)
        elif gradient is None or was_sparse:
            parameter.grad = torch.empty_like(parameter).copy_(total)
        else:
            gradient.copy_(total)
