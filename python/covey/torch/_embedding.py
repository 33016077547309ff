"""An embedding over the C library's sharded table."""

import functools
import itertools
import math
import weakref
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from covey import _structs
from covey._arrays import INT32_MAX, UINT64_MAX, c_text, checked, choice, integer
from covey._caller import Handle
from covey._group import Group, init
from covey._native import DTYPES, c
from covey.torch._collectives import check_dense, packed
from covey.torch._gpu_rows import require_gpu

_OPTIMIZERS = ["adam", "adagrad", "sgd"]  # by covey_optimizer


# By their order of making, which is the same on all workers.
_embeddings: weakref.WeakValueDictionary[int, "Embedding"] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_THROUGH = -1


def set_gradients_aside(weight: float) -> bool:
    """Notes the weight of every embedding's gradients since the last call, whether it is in a model
    or not. Returns whether there were any."""
    found = False
    for embedding in _embeddings.values():
        fresh, embedding._gradients = embedding._gradients, []
        embedding._set_aside += [(ids, rows, weight) for ids, rows in fresh]
        found |= bool(fresh)
    return found


def weigh_gradients(group: Group, factor: Callable[[float], float]) -> None:
    """Collective. `factor` turns each weight that was noted into the final one."""
    for _, embedding in sorted(_embeddings.items()):
        taken, embedding._set_aside = embedding._set_aside, []
        embedding._weighed += [(ids, rows * factor(w)) for ids, rows, w in taken if factor(w)]
    if group._after_slices:
        _share_overflows(group)


def _share_overflows(group: Group) -> None:
    """A GradScaler must skip an embedding's step on all workers or on none."""
    own = [
        number
        for number, embedding in _embeddings.items()
        if not all(rows.isfinite().all() for _, rows in embedding._weighed)
    ]
    numbers = group.allgather(np.array(own, np.int64)).tolist()
    for number, embedding in _embeddings.items():
        probe = embedding._probe[0]
        probe.grad = torch.full_like(probe, math.inf if number in numbers else 1)


def _pull_together(group: Group, wanted: int, pull: Callable[[], None]) -> bool:
    """Within a step, workers have unequal numbers of slices and so of lookups. Each says which
    embedding it wants, and all serve those in turn. Returns whether any was wanted."""
    numbers = sorted(set(group._match("a lookup in a slice", count=wanted).tolist()) - {_THROUGH})
    for number in numbers:
        if number == wanted:
            pull()
        else:
            group._do(c.table_pull, _embeddings[number]._table, _ids(np.empty(0, np.int64)), None)
    return bool(numbers)


def _serve_other_slices() -> None:
    while _pull_together(init(), _THROUGH, lambda: None):
        pass


def _ids(values: Any) -> Any:
    return _structs.Ids(dtype=DTYPES.index("int64"), count=len(values), values=values)


class _Attach(torch.autograd.Function):
    """Makes rows depend on a leaf that has no memory, which then gets their gradient. If the rows
    were a leaf themselves, an in-place ReLU could not follow."""

    @staticmethod
    def forward(ctx: Any, leaf: Tensor, rows: Tensor) -> Tensor:
        ctx.mark_dirty(rows)
        return rows

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return gradients[0], None


class Embedding(torch.nn.Module):
    """A table of float32 rows, sharded over the workers, with its own optimiser. They are in main
    memory, or with a CUDA `device` on that GPU, which needs the CUDA plug-in; `to` does not move
    them. Either way they have the same bits, and the same checkpoints.

    In a `State`, alone or as part of a model, it rolls back, is saved in checkpoints
    and survives a lost worker. Its rows are in neither `parameters` nor `state_dict`; look them up
    to export them. They start with the deviation `std`, from `seed` and the row's number alone.
    The optimisers are PyTorch's `SparseAdam`, `Adagrad`, and `SGD` without momentum.
    """

    # A GradScaler then sets `grad_scale` and `found_inf` around its call of `step`.
    _step_supports_amp_scaling = True

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        optimizer: Literal["adam", "adagrad", "sgd"] = "adam",
        lr: float = 0.001,
        std: float = 1.0,
        seed: int = 0,
        device: torch.device | str | int | None = None,
    ) -> None:
        super().__init__()
        self._device, self._gpu = require_gpu("cpu" if device is None else device)
        self._options = _structs.TableOptions(
            rows=integer("num_embeddings", num_embeddings, 1),
            width=integer("embedding_dim", embedding_dim, 1, INT32_MAX),
            optimizer=choice("optimizer", optimizer, _OPTIMIZERS),
            beta1=0.9,
            beta2=0.999,
            seed=integer("seed", seed, 0, UINT64_MAX),
            deviation=std,
        )
        self.lr = float(lr)
        self._group = group = init()
        self._table = Handle(
            group._caller, "table_create", c.table_destroy, group._handle, self._options
        )
        if self._gpu:
            group._do(c.py_gpu_take_table, self._gpu.shared, self._table)
            self._table.needs.append(self._gpu.shared)
        self._gradients: list[tuple[Tensor, Tensor]] = []
        self._set_aside: list[tuple[Tensor, Tensor, float]] = []
        self._weighed: list[tuple[Tensor, Tensor]] = []
        # A GradScaler looks at its gradient, which is 1 unless a row has overflowed on any worker.
        self._probe = [torch.ones(1, dtype=torch.float32, device="cpu")]
        self._roll_back()
        self._number = next(_numbers)
        _embeddings[self._number] = self
        group._after_slices[_serve_other_slices] = None

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        """Only for `GradScaler.step(embedding)`, which takes the embedding for an optimiser."""
        probe = self._probe[0]
        # A scaler on a GPU would use its copies in main memory before they have arrived there.
        if torch.cuda.is_initialized() and not probe.is_cuda and probe.grad is not None:
            self._probe[0] = probe.cuda()
            self._probe[0].grad = probe.grad.cuda()
        return [{"params": self._probe}]

    @property
    def num_embeddings(self) -> int:
        return int(self._options.rows)

    @property
    def embedding_dim(self) -> int:
        return int(self._options.width)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"

    def forward(self, ids: Tensor) -> Tensor:
        """Outside a slice it is collective, even with no ids.
        The rows go to the device of `ids`."""
        flat = self._copy_ids(check_dense("ids", ids).reshape(-1))
        rows = flat.new_empty(len(flat), self.embedding_dim, dtype=torch.float32)
        pull = functools.partial(self._pull, flat, rows)
        if self._group._step is not None and not self._group._step._is_over:
            _pull_together(self._group, self._number, pull)
        else:
            pull()
        rows = rows.to(ids.device)
        if torch.is_grad_enabled():

            def keep(leaf: Tensor) -> None:
                assert leaf.grad is not None
                self._gradients.append((flat, leaf.grad))
                leaf.grad = None

            leaf = rows.new_zeros(()).expand_as(rows).requires_grad_()
            leaf.register_post_accumulate_grad_hook(keep)
            rows = _Attach.apply(leaf, rows)  # type: ignore[no-untyped-call]
        return rows.view(*ids.shape, self.embedding_dim)

    def step(self) -> None:
        """Collective: one step at the rate `lr`, with all workers' gradients since the last. It
        raises `NumericError` on all workers, changing nothing, if any is not finite. With a
        `GradScaler`, call `scaler.step(embedding)` instead, which skips such a step."""
        taken = self._weighed + [entry[:2] for entry in self._set_aside] + self._gradients
        scale, factor = getattr(self, "grad_scale", None), self._probe[0].grad
        assert factor is not None
        self._roll_back()
        if getattr(self, "found_inf", False):
            return
        if scale is not None:
            factor = scale.double().reciprocal().float().cpu()
        none = torch.empty(0, dtype=torch.int64, device=self._device)
        ids = torch.cat([none, *(ids for ids, _ in taken)])
        rows = [packed(rows.to(self._device)) for _, rows in taken]
        joined = torch.cat(rows) if rows else none.float()
        if factor.isfinite() and factor != 1:
            joined *= factor.item()
        if self._gpu:
            self._gpu.run_on(
                self._group, c.py_gpu_table_update, ids, self._table, joined, float(self.lr)
            )
        else:
            self._group._do(c.table_update, self._table, _ids(ids), joined, float(self.lr))

    def _copy_ids(self, ids: Tensor) -> Tensor:
        """As int64, where the rows are. The caller may change its own before the step."""
        if ids.dtype not in (torch.int32, torch.int64):
            ids = torch.from_numpy(checked("ids", ids, np.int64, None))
        return packed(ids).to(self._device, torch.int64, copy=True)

    def _pull(self, ids: Tensor, rows: Tensor) -> None:
        if self._gpu:
            self._gpu.run_on(self._group, c.py_gpu_table_pull, ids, self._table, rows)
        else:
            self._group._do(c.table_pull, self._table, _ids(ids), rows)

    def _join_state(self, state: Handle, name: str) -> None:
        self._group._do(c.state_add_table, state, c_text("a name", name), self._table)
        state.needs.append(self._table)

    def _roll_back(self) -> None:
        self._gradients, self._set_aside, self._weighed = [], [], []
        self._probe[0].grad = torch.ones_like(self._probe[0])
