"""The C library's push, pull and tables, through the package's bindings but without its checks."""

from collections.abc import Callable
from ctypes import c_int, c_void_p
from typing import Any

import numpy as np

from covey import _structs
from covey._arrays import Array, view
from covey._group import OPS
from covey._native import DTYPES, c

OPTIMIZERS = ["adam", "adagrad", "sgd"]  # by covey_optimizer


def create(function: Callable[..., None], *arguments: Any) -> int:
    handle = c_void_p()
    function(*arguments, handle)
    assert handle.value
    return handle.value


def ids_of(ids: Array) -> Any:
    assert ids.dtype == np.int64 and ids.flags.c_contiguous
    return _structs.Ids(dtype=DTYPES.index("int64"), count=len(ids), values=ids)


class Group:
    """The launched workers."""

    def __init__(self, threads: int = 1) -> None:
        self.handle = create(c.group_create, _structs.GroupOptions(threads=threads))
        self.rank: int = c.group_rank(self.handle)
        self.workers: int = c.group_workers(self.handle)

    def barrier(self) -> None:
        c.group_agree(self.handle, c_int(0))

    def slowest(self, seconds: list[float]) -> Array:
        values = np.array(seconds)
        c.group_allreduce(
            self.handle, OPS.index("max"), DTYPES.index("float64"), len(values), values
        )
        return values

    def finish(self) -> None:
        c.group_finish(self.handle)


class Exchanger:
    """For rows that are shared out by remainder."""

    def __init__(self, group: Group, rows: int) -> None:
        partition = create(c.row_partition_by_remainder, rows, group.workers)
        self.handles = (create(c.exchanger_create, group.handle), partition)

    def pull(self, shard: Array, ids: Array, out: Array) -> None:
        c.pull(*self.handles, shard, shard.strides[0], ids_of(ids), out)

    def push(self, ids: Array, rows: Array) -> tuple[Array, Array]:
        pushed = _structs.Pushed()
        c.push(*self.handles, ids_of(ids), rows, rows.strides[0], pushed)
        values = view(pushed.rows, pushed.count * rows.shape[1], np.float32)
        return view(pushed.ids, pushed.count), values.reshape(-1, rows.shape[1])


class Table:
    def __init__(self, group: Group, rows: int, width: int, optimizer: str) -> None:
        options = _structs.TableOptions(
            rows=rows,
            width=width,
            optimizer=OPTIMIZERS.index(optimizer),
            beta1=0.9,
            beta2=0.999,
            deviation=1,
        )
        self.handle = create(c.table_create, group.handle, options)
        self.width = width

    def pull(self, ids: Array) -> Array:
        rows = np.empty((len(ids), self.width), dtype=np.float32)
        c.table_pull(self.handle, ids_of(ids), rows)
        return rows

    def update(self, ids: Array, gradients: Array, rate: float) -> None:
        c.table_update(self.handle, ids_of(ids), gradients, rate)

    def destroy(self) -> None:
        c.table_destroy(self.handle)
