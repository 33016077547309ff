"""The group, in Horovod's words."""

import torch

from covey import _group
from covey._errors import UnsupportedError
from covey._native import c

_is_initialized = False


def init(comm: None = None, process_sets: None = None) -> None:
    global _is_initialized
    if comm or process_sets:
        raise UnsupportedError("Covey has one group of all workers: no comm and no process_sets")
    _group.init()
    _is_initialized = True


def shutdown() -> None:
    """The group itself lasts until the process ends."""
    global _is_initialized
    _is_initialized = False


def is_initialized() -> bool:
    return _is_initialized


def rank() -> int:
    return _group.init().rank


def size() -> int:
    return _group.init().workers


def local_rank() -> int:
    return _group.init().local_rank


def local_size() -> int:
    return _group.init().local_workers


def _cross() -> list[int]:
    """The workers that have this one's place among those that are now on their hosts."""
    group = _group.init()
    own = group._neighbors().index(group.rank)
    by_host: dict[int, list[int]] = {}
    for worker in range(group.workers):
        by_host.setdefault(c.py_group_host(group._handle, worker), []).append(worker)
    return [workers[own] for workers in by_host.values() if own < len(workers)]


def cross_rank() -> int:
    return _cross().index(rank())


def cross_size() -> int:
    return len(_cross())


def nccl_built() -> bool:
    return _group.init()._has_torch and torch.distributed.is_nccl_available()
