"""The C library's functions, through ctypes, which releases the GIL for each call.

Nothing here checks a size or a type: the callers do, before an address is taken.
"""

import ctypes
from pathlib import Path
from typing import Any

from covey import _structs
from covey._errors import BY_STATUS

DTYPES = ["float32", "float64", "int64", "int32"]  # by covey_dtype


class _Pointer:
    @staticmethod
    def from_param(value: Any) -> Any:
        # Handles are the most common, and need no search for their kind.
        pointer = getattr(value, "_as_parameter_", None) or _structs.address(value)
        return ctypes.c_void_p.from_param(pointer)


# A status is "S", and is raised; "-" is void. An output is a ctypes value, whose address is passed.
TYPES: dict[str, Any] = {
    "S": ctypes.c_int,
    "-": None,
    "b": ctypes.c_bool,
    "d": ctypes.c_double,
    "i": ctypes.c_int,
    "l": ctypes.c_int64,
    "u": ctypes.c_uint64,
    "s": ctypes.c_char_p,
    "p": _Pointer,
    "I": _structs.Ids,
}
# The result's type, and then the arguments'.
PROTOTYPES = {
    "last_error": "s",
    "version": "s",
    "group_create": "Spp",
    "group_finish": "Sp",
    "group_destroy": "-p",
    "group_rank": "ip",
    "group_workers": "ip",
    "group_agree": "Spp",
    "group_broadcast": "Spiup",
    "group_allgather": "Sppup",
    "group_allreduce": "Spiiup",
    "group_alltoall": "Sppppp",
    "mixer_create": "Sppp",
    "mixer_destroy": "-p",
    "mixer_round": "Splp",
    "mixer_mean": "Spp",
    "state_create": "Sppp",
    "state_destroy": "-p",
    "state_add_table": "Spsp",
    "state_add_booster": "Spsp",
    "state_sync": "Sp",
    "state_step": "lp",
    "state_commit_steps": "Spld",
    "state_commit": "Spd",
    "state_rollback": "-p",
    "state_checkpoint": "Sp",
    "row_partition_by_remainder": "Slip",
    "row_partition_by_range": "Spip",
    "row_partition_destroy": "-p",
    "row_partition_size": "lpi",
    "row_partition_locate": "SpIpp",
    "row_partition_global_ids": "SpiIp",
    "row_partition_permute": "SpIpp",
    "exchanger_create": "Spp",
    "exchanger_destroy": "-p",
    "pull": "SpppuIp",
    "push": "SppIpup",
    "table_create": "Sppp",
    "table_destroy": "-p",
    "table_pull": "SpIp",
    "table_update": "SpIpd",
    "graph_write": "Sspipiiu",
    "graph_open": "Spsp",
    "graph_close": "-p",
    "graph_set_cache": "-pu",
    "graph_describe": "pp",
    "graph_node_type": "ppi",
    "graph_edge_type": "ppi",
    "graph_split_nodes": "Spiiup",
    "graph_node_name": "Spilp",
    "neighbor_sampler_create": "Sppp",
    "neighbor_sampler_destroy": "-p",
    "neighbor_sample": "Sppup",
    "sample_nodes": "ppi",
    "sample_edges": "ppi",
    "workspace_create": "Sip",
    "workspace_destroy": "-p",
    "sample_hop": "Sppplupp",
    "merge_hops": "Sppupppup",
    "relabel": "Spppubbpp",
    "matrix_create": "Sppp",
    "matrix_destroy": "-p",
    "matrix_id": "up",
    "booster_create": "Sppp",
    "booster_destroy": "-p",
    "booster_next_steps": "Spppul",
    "booster_describe": "pp",
    "booster_model": "Sppp",
    "py_single_backend": "p",
    "py_srun_tasks": "l",
    "py_group_sum_nodes": "Spiiupp",
    "py_group_threads": "ip",
    "py_group_host": "ipi",
    "py_group_generation": "lp",
    "py_group_finish_at_exit": "-p",
    "py_report_progress": "-",
    "py_messages_start": "Spiuupp",
    "py_messages_wait": "Spdp",
    "py_group_timeout": "dp",
    "py_should_give_up": "b",
    "py_group_fail": "Spi",
    "py_epoch_cut": "-lllip",
    "py_epoch_order": "-lulup",
    "py_state_add_blob": "Sps",
    "py_state_enter": "Sp",
    "py_state_leave": "Spi",
    "py_state_salvage": "-p",
    "py_state_stage": "Splup",
    "py_state_set_source": "-ppp",
    "py_state_plan": "-pllubb",
    "py_state_require_blob": "Sp",
    "py_state_set_own_folder": "-p",
    "py_state_warn": "-ps",
    "py_copy_blocks": "-ppuppp",
    "py_rescue_begin": "bp",
    "py_rescue_end": "-",
    "py_state_blob": "ppp",
    "py_state_ask_stop": "-p",
    "py_state_has_requests": "bp",
    "py_state_commit_alone": "Spld",
    "py_outer_create": "Spplppp",
    "py_outer_destroy": "-p",
    "py_outer_reset": "Spp",
    "py_outer_send": "Spldp",
    "py_outer_wait": "Sp",
    "py_outer_receive": "Spp",
    "py_state_is_from_peer": "bp",
    "py_want_to_leave": "b",
    "py_refuse_newcomers": "-",
    "py_fix_group": "-p",
    "py_cores": "i",
    "py_group_mark_newcomer": "-p",
    "py_xgboost_prefer": "-s",
    "py_matrix_content": "up",
    "py_booster_export": "Splp",
    "py_booster_import": "Spp",
    "py_booster_model": "Spsspp",
    "py_booster_adopt": "-pp",
    "py_booster_builds": "lp",
    "py_booster_set": "Spss",
    "py_booster_start_from": "Sps",
    "py_booster_disconnect": "Spb",
    "py_booster_prepare": "Spppu",
    "py_booster_predict": "Sppipp",
    "py_booster_grow": "Spppupp",
    "py_booster_add_round": "Sps",
    "py_gpu_create": "Sip",
    "py_gpu_destroy": "-p",
    "py_gpu_take_table": "Spp",
    "py_gpu_local_ids": "Spuuubpu",
    "py_gpu_global_ids": "Spuuubpiu",
    "py_gpu_permute": "Spuuubpuu",
    "py_gpu_pull": "Spuuubppuuu",
    "py_gpu_push_count": "Spuuubppup",
    "py_gpu_push_deliver": "Spuuubpuuuu",
    "py_gpu_table_pull": "Spuuubpu",
    "py_gpu_table_update": "Spuuubpud",
    "py_gather": "Spppuup",
    "py_edge_ends": "-ppp",
    "py_node_values": "Sppibp",
    "py_sample": "Spuppp",
    "py_count_existing": "Spiup",
    "py_nodes_by_time": "Spiup",
    "py_words_to_pick": "uppulb",
    "py_pick": "Sppulbpp",
    "py_gpu_count": "Sp",
    "py_gpu_graph_open": "Spilp",
    "py_gpu_graph_close": "-p",
    "py_column_stored": "Spisp",
    "py_column_copied": "Spipuup",
    "py_column_destroy": "-p",
    "py_columns_cache": "Spu",
    "py_gpu_sampler_create": "Spppp",
    "py_gpu_sampler_destroy": "-p",
    "py_gpu_sample": "Spuppup",
    "py_gpu_write_set": "Spuipp",
    "py_gpu_write_rows": "Spupp",
    "py_gpu_sampler_wait": "Sp",
}


def _raise_status(status: int, *_: Any) -> None:
    if status:
        raise BY_STATUS[status](c.last_error().decode(errors="replace"))


class _Functions:
    """`c.group_create` is `covey_group_create`."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL(str(Path(__file__).parent / "lib" / "libcovey_python.so"))

    def __getattr__(self, name: str) -> Any:
        result, *arguments = list(PROTOTYPES[name])
        function = getattr(self._library, f"covey_{name}")
        function.argtypes = [TYPES[code] for code in arguments]
        function.restype = ctypes.c_void_p if result == "p" else TYPES[result]
        if result == "S":
            function.errcheck = _raise_status
        setattr(self, name, function)
        return function


c = _Functions()


def version() -> str:
    return str(c.version().decode())
