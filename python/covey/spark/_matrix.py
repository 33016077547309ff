"""One worker's block of rows, as it lies in an RDD."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from covey._errors import InputError
from covey._group import alone, signature
from covey._native import c
from covey.xgboost._rows import Rows
from covey.xgboost._state import check_version

VERSION = 1
TRAINING, VALIDATION = "training", "validation"
# Spark sends no larger object between Python and the JVM.
_MOST_BYTES = 2**31 - 2**20
_Set = TypeVar("_Set")


class Summary(NamedTuple):
    """What the driver knows of a block. The tuples go by matrix: training, and any validation."""

    number: int
    blocks: int
    id: int
    columns: int  # 0 without rows
    counts: tuple[int, ...]
    contents: tuple[int, ...]
    classes: int  # 1 more than the highest label, or -1 if a label is no class number


@dataclasses.dataclass(eq=False, repr=False)
class Matrix:
    """A block of training rows, and of any validation rows. `len` counts the former."""

    __module__ = "covey.spark"

    _summary: Summary
    _sets: list[Rows]

    @property
    def id(self) -> int:
        """A checksum of the content."""
        return self._summary.id

    def __len__(self) -> int:
        return self._summary.counts[0]

    def __repr__(self) -> str:
        return f"<covey.spark.Matrix {self._summary.number} of {len(self)} rows, id {self.id:x}>"

    def __getstate__(self) -> dict[str, Any]:
        sets = [vars(rows) for rows in self._sets]
        return {"version": VERSION, "summary": self._summary._asdict(), "sets": sets}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        check_version(saved, "matrix")
        self._summary = Summary(**saved["summary"])
        self._sets = [Rows(**rows) for rows in saved["sets"]]


def evaluations_of(sets: Sequence[_Set], with_training: bool) -> dict[str, _Set]:
    """By name, from something of each of a block's matrices."""
    return dict([*zip([TRAINING, VALIDATION], sets, strict=False)][0 if with_training else 1 :])


def no_rows(columns: int = 0) -> Rows:
    return Rows(columns, np.empty(0, np.float32), np.empty(0, np.float32))


def make_matrix(number: int, blocks: int, sets: list[Rows]) -> Matrix:
    size = sum(getattr(value, "nbytes", 0) for rows in sets for value in vars(rows).values())
    if size > _MOST_BYTES:
        raise InputError(f"worker {number}'s rows take {size >> 20} MiB, over 2 GiB; add workers")
    group = alone(1)
    handles = [rows.matrix(group) if len(rows) else None for rows in sets]
    labels = np.concatenate([rows.labels for rows in sets])
    are_classes = bool(((labels >= 0) & (labels % 1 == 0)).all())
    summary = Summary(
        number,
        blocks,
        signature(*(handle and c.matrix_id(handle) for handle in handles)),
        sets[0].columns,
        tuple(map(len, sets)),
        tuple(c.py_matrix_content(handle) if handle else 0 for handle in handles),
        int(labels.max(initial=-1)) + 1 if are_classes else -1,
    )
    return Matrix(summary, sets)
