"""An embedding over the C library's sharded table."""

import weakref
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from covey import _structs
from covey._arrays import INT32_MAX, UINT64_MAX, c_text, checked, choice, integer
from covey._caller import Handle
from covey._group import init
from covey._native import DTYPES, c
from covey.torch._collectives import check_dense, packed

_OPTIMIZERS = ["adam", "adagrad", "sgd"]  # by covey_optimizer


_embeddings: weakref.WeakSet["Embedding"] = weakref.WeakSet()


def weigh_gradients(weight: float) -> None:
    """Those of every embedding, in a model or not, that have not been weighed."""
    for embedding in _embeddings:
        fresh, embedding._gradients = embedding._gradients, []
        embedding._weighed += [(ids, rows * weight) for ids, rows in fresh if weight]


def _ids(values: Any) -> Any:
    return _structs.Ids(dtype=DTYPES.index("int64"), count=len(values), values=values)


class Embedding(torch.nn.Module):
    """A table of float32 rows in main memory, sharded over the workers, with its own optimiser.

    In a `State`, alone or as part of a model, it rolls back, is saved in checkpoints
    and survives a lost worker. Its rows are in neither `parameters` nor `state_dict`; look them up
    to export them. They start with the deviation `std`, from `seed` and the row's number alone.
    The optimisers are PyTorch's `SparseAdam`, `Adagrad`, and `SGD` without momentum.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        *,
        optimizer: Literal["adam", "adagrad", "sgd"] = "adam",
        lr: float = 0.001,
        std: float = 1.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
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
        self._gradients: list[tuple[Any, Tensor]] = []
        self._weighed: list[tuple[Any, Tensor]] = []
        _embeddings.add(self)

    @property
    def num_embeddings(self) -> int:
        return int(self._options.rows)

    @property
    def embedding_dim(self) -> int:
        return int(self._options.width)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}"

    def forward(self, ids: Tensor) -> Tensor:
        """Collective, even with no ids. The rows go to the device of `ids`."""
        flat = checked("ids", check_dense("ids", ids).reshape(-1), np.int64, None).copy()
        rows = torch.empty(len(flat), self.embedding_dim, dtype=torch.float32, device="cpu")
        self._group._do(c.table_pull, self._table, _ids(flat), rows)
        rows = rows.to(ids.device)
        if torch.is_grad_enabled():

            def keep(leaf: Tensor) -> None:
                assert leaf.grad is not None
                self._gradients.append((flat, leaf.grad))
                leaf.grad = None

            rows.requires_grad_().register_post_accumulate_grad_hook(keep)
            # A leaf cannot be changed in place, as by a ReLU that follows.
            rows = rows.clone()
        return rows.view(*ids.shape, self.embedding_dim)

    def step(self) -> None:
        """Collective: one step at the rate `lr`, with all workers' gradients since the last. It
        raises `NumericError` on all workers, changing nothing, if any is not finite."""
        taken = self._weighed + self._gradients
        self._roll_back()
        ids = np.concatenate([np.empty(0, np.int64), *(ids for ids, _ in taken)])
        rows = [packed(rows.cpu()) for _, rows in taken]
        joined = torch.cat(rows) if rows else None
        self._group._do(c.table_update, self._table, _ids(ids), joined, float(self.lr))

    def _join_state(self, state: Handle, name: str) -> None:
        self._group._do(c.state_add_table, state, c_text("a name", name), self._table)
        state.needs.append(self._table)

    def _roll_back(self) -> None:
        self._gradients, self._weighed = [], []
