"""Push, pull and embedding tables through ctypes."""

import ctypes
from ctypes import byref, c_bool, c_double, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np
from libcovey import GroupOptions, address, call, create, library, struct, view
from stored_graph import Array

INT64 = 2
OPTIMIZERS = {"adam": 0, "adagrad": 1, "sgd": 2}
Ids = struct((c_int, "dtype"), (c_size_t, "count"), (c_void_p, "values"))
Pushed = struct((c_size_t, "count"), (c_void_p, "ids rows"))
TableOptions = struct(
    (c_size_t, "size"), (c_int64, "rows"), (c_int, "width optimizer"),
    (c_double, "beta1 beta2 epsilon"), (c_uint64, "seed"), (c_double, "deviation"),
    (c_void_p, "initialize context"), (c_bool, "snapshots"),
)  # fmt: skip


def ids_of(ids: Array) -> Any:
    assert ids.dtype == np.int64
    return Ids(INT64, len(ids), address(ids))


class Group:
    """The launched workers, with one thread each."""

    def __init__(self) -> None:
        options = GroupOptions(ctypes.sizeof(GroupOptions), None, 1)
        self.handle = create("group_create", byref(options))
        self.rank: int = library.covey_group_rank(self.handle)
        self.workers: int = library.covey_group_workers(self.handle)

    def barrier(self) -> None:
        call("group_agree", self.handle, byref(c_int(0)))

    def slowest(self, seconds: list[float]) -> Array:
        values = np.array(seconds)
        call("group_allreduce", self.handle, 2, 1, c_size_t(len(values)), c_void_p(address(values)))
        return values

    def finish(self) -> None:
        call("group_finish", self.handle)


class Exchanger:
    """For rows that are shared out by remainder."""

    def __init__(self, group: Group, rows: int) -> None:
        partition = create("row_partition_by_remainder", c_int64(rows), group.workers)
        self.handles = (create("exchanger_create", group.handle), partition)

    def pull(self, shard: Array, ids: Array, out: Array) -> None:
        source = (c_void_p(address(shard)), c_size_t(shard.strides[0]))
        call("pull", *self.handles, *source, ids_of(ids), c_void_p(address(out)))

    def push(self, ids: Array, rows: Array) -> tuple[Array, Array]:
        pushed = Pushed()
        source = (c_void_p(address(rows)), c_size_t(rows.strides[0]))
        call("push", *self.handles, ids_of(ids), *source, byref(pushed))
        values = view(pushed.rows, pushed.count * rows.shape[1], ctypes.c_float)
        return view(pushed.ids, pushed.count), values.reshape(-1, rows.shape[1])


class Table:
    def __init__(self, group: Group, rows: int, width: int, optimizer: str) -> None:
        size = ctypes.sizeof(TableOptions)
        options = TableOptions(size, rows, width, OPTIMIZERS[optimizer], 0.9, 0.999, 0, 0, 1)
        self.handle = create("table_create", group.handle, byref(options))
        self.width = width

    def pull(self, ids: Array) -> Array:
        rows = np.empty((len(ids), self.width), dtype=np.float32)
        call("table_pull", self.handle, ids_of(ids), c_void_p(address(rows)))
        return rows

    def update(self, ids: Array, gradients: Array, rate: float) -> None:
        call("table_update", self.handle, ids_of(ids), c_void_p(address(gradients)), c_double(rate))

    def destroy(self) -> None:
        library.covey_table_destroy(self.handle)
