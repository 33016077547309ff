"""Just enough of libcovey through ctypes to run it beside a peer, in the peer's own process."""

import ctypes
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from common import BUILD
from stored_graph import Array

library = ctypes.CDLL(str(BUILD / "libcovey.so"))
library.covey_last_error.restype = c_char_p
TIME_STRATEGIES = {None: 0, "uniform": 1, "last": 2}


def struct(*groups: tuple[Any, str]) -> Any:
    """A structure from runs of fields, each a type and the names that have it."""
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


GroupOptions = struct((c_size_t, "size"), (c_void_p, "backend"), (c_int, "threads"))
StateOptions = struct(
    (c_size_t, "size"), (c_char_p, "run_folder settings"), (c_size_t, "setting_count"),
    (c_int64, "checkpoint_every"),
)  # fmt: skip
Mode = struct((c_int, "time"), (c_bool, "strictly_before replace weighted disjoint edge_ids"))
Options = struct(
    (c_size_t, "size"), (c_int, "hops"), (c_void_p, "fanouts"), (c_bool, "fanouts_by_type"),
    (c_uint64, "seed"), (Mode, "draw"), (c_bool, "out_edges induced"),
    (c_int, "negatives negative_kind"), (c_bool, "hide node_features edge_features labels"),
)  # fmt: skip
Seeds = struct(
    (c_uint64, "step slice"), (c_int, "type"), (c_size_t, "count"), (c_void_p, "ids targets times")
)
Nodes = struct((c_size_t, "count"), (c_void_p, "ids hop_counts subgraphs"))
Edges = struct((c_size_t, "count expanded"), (c_void_p, "offsets neighbors hop_counts ids"))
NodeArrays = struct(
    (c_size_t, "size"), (c_char_p, "name"), (c_int64, "count"), (c_int, "feature_count"),
    (c_void_p, "features"), (c_int, "classes"), (c_void_p, "labels splits times"),
)  # fmt: skip
EdgeArrays = struct(
    (c_size_t, "size"), (c_char_p, "name"), (c_int, "source target"), (c_int64, "count"),
    (c_void_p, "sources targets times weights"), (c_int, "feature_count"), (c_void_p, "features"),
    (c_bool, "undirected"),
)  # fmt: skip
Csr = struct((c_size_t, "size nodes edges"), (c_void_p, "offsets neighbors"))
Frontier = struct((c_size_t, "count"), (c_void_p, "ids subgraphs times"))
Hop = struct((c_size_t, "seed_count node_count"), (c_void_p, "nodes offsets edge_ids"))
Merged = struct((c_size_t, "count"), (c_void_p, "nodes edge_ids subgraphs counts"))
RelabelNodes = struct(
    (c_int64, "id_count"), (c_size_t, "seed_count"), (c_void_p, "seeds"), (c_size_t, "count"),
    (c_void_p, "sampled subgraphs"),
)  # fmt: skip
library.covey_sample_nodes.restype = POINTER(Nodes)
library.covey_sample_edges.restype = POINTER(Edges)


def call(name: str, *arguments: Any) -> None:
    if getattr(library, f"covey_{name}")(*arguments) != 0:
        raise RuntimeError(library.covey_last_error().decode())


def create(name: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    call(name, *arguments, byref(handle))
    return handle


def address(array: Array | None) -> int | None:
    assert array is None or array.flags.c_contiguous
    return None if array is None else array.ctypes.data


def view(pointer: int | None, count: int, kind: Any = c_int64) -> Array:
    """The library's own memory, which lasts until its next call."""
    return np.ctypeslib.as_array(
        (kind * count).from_address(pointer or 0) if count else (kind * 0)()
    )


def write_graph(folder: Path, nodes: list[dict[str, Any]], edges: list[dict[str, Any]]) -> None:
    def table(kind: Any, entries: list[dict[str, Any]]) -> Any:
        rows = (kind * len(entries))()
        for row, entry in zip(rows, entries, strict=True):
            row.size = ctypes.sizeof(kind)
            for name, value in entry.items():
                setattr(row, name, address(value) if isinstance(value, np.ndarray) else value)
        return rows

    types = [table(NodeArrays, nodes), len(nodes), table(EdgeArrays, edges), len(edges)]
    call("graph_write", bytes(folder), *types, 8, c_uint64(0))


class Sampler:
    """The multi-hop sampler on one thread. `fanouts` has a list per edge type."""

    def __init__(
        self, folder: Path, fanouts: list[list[int]], time: str | None = None, **flags: bool
    ) -> None:
        group = create("group_create", byref(GroupOptions(ctypes.sizeof(GroupOptions), None, 1)))
        self.graph = create("graph_open", group, bytes(folder))
        flat = np.array(fanouts, dtype=np.int32)
        options = Options(ctypes.sizeof(Options), flat.shape[1], address(flat), True)
        options.draw.time = TIME_STRATEGIES[time]
        for name, value in flags.items():
            setattr(options.draw if hasattr(options.draw, name) else options, name, value)
        self.handle = create("neighbor_sampler_create", self.graph, byref(options))
        self.result = c_void_p()
        self.step = 0

    def sample(self, ids: Array, node_type: int = 0, times: Array | None = None) -> None:
        self.step += 1
        seeds = Seeds(self.step, 0, node_type, len(ids), address(ids), None, address(times))
        call("neighbor_sample", self.handle, byref(seeds), c_size_t(1), byref(self.result))

    def nodes(self, node_type: int = 0) -> Any:
        return library.covey_sample_nodes(self.result, node_type).contents

    def edges(self, edge_type: int = 0) -> Any:
        return library.covey_sample_edges(self.result, edge_type).contents


class Steps:
    """One hop, merge and relabel on one thread, over lists that `owners` owners each hold."""

    def __init__(self, offsets: Array, neighbors: Array, owners: int) -> None:
        self.lists = (offsets, neighbors)
        self.csr = Csr(
            ctypes.sizeof(Csr), len(offsets) - 1, len(neighbors), *map(address, self.lists)
        )
        self.spaces = [create("workspace_create", 1) for _ in range(owners)]
        self.hops = (Hop * owners)()
        self.key = 0

    def sample(self, owner: int, ids: Array, fanout: int) -> Any:
        self.key += 1
        inputs = [byref(self.csr), byref(Mode(edge_ids=True)), c_int64(fanout), c_uint64(self.key)]
        call(
            "sample_hop",
            self.spaces[owner],
            *inputs,
            byref(Frontier(len(ids), address(ids))),
            byref(self.hops[owner]),
        )
        return self.hops[owner]

    def merge(self, owners: Array, orders: Array) -> Any:
        merged = Merged()
        items = [c_void_p(address(array)) for array in (owners, orders, None)]
        call(
            "merge_hops",
            self.spaces[0],
            self.hops,
            c_size_t(len(self.hops)),
            *items,
            c_size_t(len(owners)),
            byref(merged),
        )
        return merged

    def relabel(self, seeds: Array, sampled: Array, counts: Array) -> Array:
        nodes = RelabelNodes(
            self.csr.nodes, len(seeds), address(seeds), len(sampled), address(sampled)
        )
        out = np.empty((2, len(sampled)), dtype=np.int64)
        flags = [c_bool(False), c_bool(False)]
        outputs = [c_void_p(address(row)) for row in out]
        call(
            "relabel",
            self.spaces[0],
            byref(nodes),
            c_void_p(address(counts)),
            c_size_t(len(counts)),
            *flags,
            *outputs,
        )
        return out
