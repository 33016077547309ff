"""The C library's structures. tests/python/test_native.py holds them against the headers."""

import ctypes
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_double, c_int, c_void_p
from ctypes import c_int64 as i64
from ctypes import c_size_t as size
from ctypes import c_uint64 as u64
from typing import Any

import numpy as np

BY_C_NAME: dict[str, Any] = {}


def address(value: Any) -> Any:
    """Of an array, a tensor or a ctypes value; anything else is left as it is."""
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, ctypes.Structure | ctypes.Array | ctypes._SimpleCData):
        return ctypes.addressof(value)
    if not hasattr(value, "data_ptr"):
        return value
    if value.device.type != "cpu":
        raise TypeError(f"a tensor on {value.device} cannot be used here; move it to the CPU")
    return value.data_ptr()


class Struct(ctypes.Structure):
    """Fills in its `size`, and keeps alive what it points to."""

    def __init__(self, **values: Any) -> None:
        kinds = {field[0]: field[1] for field in self._fields_}
        if "size" in kinds:
            self.size = ctypes.sizeof(self)
        for name, value in values.items():
            setattr(self, name, address(value) if kinds[name] is c_void_p else value)
        self._kept = values


def array_of(kind: Any, items: list[Any]) -> Any:
    array = (kind * len(items))(*items)
    array._kept = items
    return array


def _struct(c_name: str, *runs: tuple[Any, str]) -> Any:
    fields = [(name, kind) for kind, names in runs for name in names.split()]
    BY_C_NAME[f"covey_{c_name}"] = type(c_name, (Struct,), {"_fields_": fields})
    return BY_C_NAME[f"covey_{c_name}"]


Warn = CFUNCTYPE(None, c_void_p, c_char_p)
Fill = CFUNCTYPE(None, i64, c_void_p, size, POINTER(c_bool))
LetGo = CFUNCTYPE(None)
Message = _struct("message", (c_int, "peer"), (c_void_p, "data"), (size, "bytes"))
_Messages = POINTER(Message)
Start = CFUNCTYPE(c_int, c_void_p, c_int, _Messages, size, _Messages, size, POINTER(c_void_p))
Test = CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(c_bool))
Wait = CFUNCTYPE(c_int, c_void_p, c_void_p, c_double)
Agree = CFUNCTYPE(c_int, c_void_p, c_double, POINTER(ctypes.c_uint32))
Shrink = CFUNCTYPE(c_int, c_void_p, c_double, POINTER(c_int), POINTER(c_int))
Error = CFUNCTYPE(c_void_p, c_void_p)

# fmt: off
Backend = _struct(
    "backend", (size, "size"), (c_void_p, "context"), (c_int, "rank workers"), (Start, "start"),
    (Test, "test"), (Wait, "wait"), (Agree, "agree"), (Shrink, "shrink"),
    (c_void_p, "finish destroy"), (Error, "error"), (c_bool, "takes_shorter"))
GroupOptions = _struct(
    "group_options", (size, "size"), (c_void_p, "backend"), (c_int, "threads"),
    (c_double, "timeout"))
MixerOptions = _struct(
    "mixer_options", (size, "size"), (c_int, "dtype"), (size, "count"), (c_int, "group_size"),
    (c_bool, "by_host"), (c_int, "vectors"), (c_bool, "sum"))
StateOptions = _struct(
    "state_options", (size, "size"), (c_char_p, "run_folder"), (c_void_p, "settings"),
    (size, "setting_count"), (i64, "checkpoint_every"), (c_double, "checkpoint_seconds"),
    (c_int, "min_workers"), (Warn, "warn"), (c_void_p, "warn_context"))

Ids = _struct("ids", (c_int, "dtype"), (size, "count"), (c_void_p, "values"))
Pushed = _struct("pushed", (size, "count"), (c_void_p, "ids rows"))
TableOptions = _struct(
    "table_options", (size, "size"), (i64, "rows"), (c_int, "width optimizer"),
    (c_double, "beta1 beta2 epsilon"), (u64, "seed"), (c_double, "deviation"),
    (c_void_p, "initialize context"), (c_bool, "snapshots"))

GraphInfo = _struct(
    "graph_info", (c_int, "parts node_type_count edge_type_count"), (c_char_p, "fingerprint"))
NodeType = _struct(
    "node_type", (c_char_p, "name"), (i64, "count"), (c_int, "features classes"),
    (POINTER(c_char_p), "class_names"), (i64 * 4, "split_counts"), (c_bool, "has_times"))
EdgeType = _struct(
    "edge_type", (c_char_p, "name"), (c_int, "source target"), (i64, "count"), (c_int, "features"),
    (c_bool, "has_times has_weights"))
NodeArrays = _struct(
    "node_arrays", (size, "size"), (c_char_p, "name"), (i64, "count"), (c_int, "feature_count"),
    (c_void_p, "features"), (c_int, "classes"), (c_void_p, "labels splits times"))
EdgeArrays = _struct(
    "edge_arrays", (size, "size"), (c_char_p, "name"), (c_int, "source target"), (i64, "count"),
    (c_void_p, "sources targets times weights"), (c_int, "feature_count"), (c_void_p, "features"),
    (c_bool, "undirected"))

DrawMode = _struct(
    "draw_mode", (c_int, "time"), (c_bool, "strictly_before replace weighted disjoint edge_ids"))
SamplingOptions = _struct(
    "sampling_options", (size, "size"), (c_int, "hops"), (c_void_p, "fanouts"),
    (c_bool, "fanouts_by_type"), (u64, "seed"), (DrawMode, "draw"), (c_bool, "out_edges induced"),
    (c_int, "negatives negative_kind"),
    (c_bool, "hide_seed_edges node_features edge_features labels"))
Seeds = _struct(
    "seeds", (u64, "step slice"), (c_int, "type"), (size, "count"), (c_void_p, "ids targets times"))
SampledNodes = _struct(
    "sampled_nodes", (size, "count"), (c_void_p, "ids hop_counts subgraphs features labels"))
SampledEdges = _struct(
    "sampled_edges", (size, "count expanded"),
    (c_void_p, "offsets neighbors hop_counts ids features"))

Csr = _struct(
    "csr", (size, "size nodes edges"),
    (c_void_p, "offsets neighbors weights edge_times node_times"), (size, "node_time_count"),
    (c_bool, "sorted_by_time"))
Frontier = _struct("frontier", (size, "count"), (c_void_p, "ids subgraphs times"))
Hop = _struct("hop", (size, "seed_count node_count"), (c_void_p, "nodes offsets edge_ids"))
Merged = _struct("merged", (size, "count"), (c_void_p, "nodes edge_ids subgraphs counts"))
RelabelNodes = _struct(
    "relabel_nodes", (i64, "id_count"), (size, "seed_count"), (c_void_p, "seeds"), (size, "count"),
    (c_void_p, "sampled subgraphs"))

Setting = _struct("setting", (c_char_p, "name value"))
Rows = _struct(
    "rows", (size, "size count columns"), (c_void_p, "starts indices values"), (size, "stride"),
    (c_void_p, "labels weights groups is_categorical base_margins"), (size, "outputs targets"),
    (c_void_p, "lower_bounds upper_bounds feature_weights"))
BoosterOptions = _struct(
    "booster_options", (size, "size"), (c_void_p, "params"), (size, "param_count"),
    (i64, "patience"), (c_bool, "saves_predictions"), (Warn, "warn"), (c_void_p, "warn_context"))
Evaluation = _struct("evaluation", (c_char_p, "name"), (c_void_p, "matrix"))
BoosterInfo = _struct(
    "booster_info", (i64, "rounds best_round"), (c_bool, "has_stopped"), (size, "metric_count"),
    (POINTER(c_char_p), "metric_names"), (c_void_p, "history"))
Packed = _struct(
    "py_packed", (c_char_p, "outline"), (i64, "first"), (size, "piece_bytes"), (c_void_p, "piece"),
    (size, "margin_bytes"), (c_void_p, "margins"))
# fmt: on
