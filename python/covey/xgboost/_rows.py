"""One worker's rows of a matrix, as the C library takes them."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from covey import _structs
from covey._arrays import Array
from covey._caller import Handle
from covey._errors import ArgumentError
from covey._group import Group
from covey._native import c

_TYPES = {"starts": np.uint64, "indices": np.uint32, "groups": np.uint32, "is_categorical": bool}
_BY_ROW = ["labels", "weights", "groups", "base_margins", "lower_bounds", "upper_bounds"]


@dataclasses.dataclass(eq=False)
class Rows:
    """See covey_rows. Without `starts`, `values` has all the columns of each row in turn.
    Several labels in a row make `labels` a table."""

    columns: int
    values: Array
    labels: Array
    starts: Array | None = None
    indices: Array | None = None
    weights: Array | None = None
    groups: Array | None = None
    is_categorical: Array | None = None
    base_margins: Array | None = None
    lower_bounds: Array | None = None
    upper_bounds: Array | None = None
    feature_weights: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def matrix(self, group: Group) -> Handle:
        """Collective."""
        arrays = {
            name: np.ascontiguousarray(value, _TYPES.get(name, np.float32)).reshape(-1)
            for name, value in vars(self).items()
            if name != "columns" and value is not None
        }
        count = len(self)
        nonzeros = count * self.columns if self.starts is None else int(self.starts[-1])
        outputs = max(len(arrays.get("base_margins", ())) // max(count, 1), 1)
        sizes = {"values": nonzeros, "indices": nonzeros, "starts": count + 1}
        sizes |= {"is_categorical": self.columns, "base_margins": count * outputs}
        # A worker without rows cannot tell how many labels a row has.
        own = self.labels.shape[1] if self.labels.ndim == 2 else 1
        targets = int(group._match("matrix", count=own).max())
        sizes |= {"labels": count * targets, "feature_weights": self.columns}
        for name, array in arrays.items():
            if len(array) != sizes.get(name, count):
                raise ArgumentError(f"a matrix of {count} rows cannot have {len(array)} {name}")
        shape = {"count": count, "columns": self.columns, "outputs": outputs, "targets": targets}
        rows = _structs.Rows(**shape, **arrays)
        return Handle(group._caller, "matrix_create", c.matrix_destroy, group._handle, rows)

    def take(self, places: Array) -> "Rows":
        taken: dict[str, Any] = {
            name: array[places] for name in _BY_ROW if (array := getattr(self, name)) is not None
        }
        if self.starts is None or self.indices is None:
            taken["values"] = self.values.reshape(len(self), self.columns)[places]
        else:
            firsts = self.starts[places].astype(np.int64)
            lengths = self.starts[places + 1].astype(np.int64) - firsts
            taken["starts"] = starts = np.concatenate([[0], np.cumsum(lengths)])
            nonzeros = np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])
            taken |= {"values": self.values[nonzeros], "indices": self.indices[nonzeros]}
        return dataclasses.replace(self, **taken)

    @staticmethod
    def join(runs: Sequence["Rows"]) -> "Rows":
        """One or more with the same columns and arrays."""
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(run, name) for run in runs])
            for name in ["values", "indices", *_BY_ROW]
            if getattr(runs[0], name) is not None
        }
        if lengths := [np.diff(run.starts) for run in runs if run.starts is not None]:
            joined["starts"] = np.concatenate([[0], *lengths]).cumsum(dtype=np.int64)
        return dataclasses.replace(runs[0], **joined)
