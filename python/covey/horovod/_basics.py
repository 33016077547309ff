"""The group, in Horovod's words."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from covey import _group
from covey._arrays import integer
from covey._errors import ArgumentError, UnsupportedError
from covey._native import c
from covey._roster import is_newcomer
from covey.horovod import _engine, _process_sets, _timeline
from covey.horovod._channel import CLOSE
from covey.horovod._matching import Notice
from covey.horovod._process_sets import ProcessSet, global_process_set, registered, world
from covey.horovod._work import Call

_is_initialized = False


def _choose_workers(comm: Any) -> None:
    group = _group.init()
    global_process_set.mpi_comm = None if comm is None or isinstance(comm, Iterable) else comm
    if global_process_set.mpi_comm is not None:
        if ProcessSet(comm).mpi_comm is None or not mpi_enabled():
            raise ArgumentError("a communicator needs the MPI engine; give comm as a list of ranks")
        comm = _process_sets.ranks_of(comm)
    given = () if comm is None else comm
    ranks = tuple(integer("a rank of comm", one, 0, group.workers - 1) for one in given)
    if len(set(ranks)) < len(ranks):
        raise ArgumentError(f"comm has a rank twice: {list(ranks)}")
    is_part = group.rank in ranks and ranks != tuple(range(group.workers))
    world.chosen = ranks if is_part else None


def _register_all(process_sets: list[ProcessSet]) -> None:
    for one in process_sets:
        if not isinstance(one, ProcessSet):
            raise TypeError(f"process_sets must hold ProcessSets, not {type(one).__name__}")
    # Workers hold different communicators after a split, and each part becomes a set.
    own = [
        one.ranks
        if one.mpi_comm is None
        else sorted(map(world.members.index, _process_sets.ranks_of(one.mpi_comm)))
        for one in process_sets
    ]
    same = [one.ranks for one in process_sets if one.mpi_comm is None]
    everyones = _engine.agree("init", own, (len(own), same))
    for place, one in enumerate(process_sets):
        for ranks in sorted({tuple(theirs[place]) for theirs in everyones}):
            if list(ranks) != own[place]:
                if list(ranks) not in _process_sets.table().values():
                    _process_sets.register(ProcessSet(ranks))
            elif one.process_set_id is None or process_sets.index(one) < place:
                one._ranks = list(ranks)
                _process_sets.register(one)


def init(comm: Any = None, process_sets: Sequence[ProcessSet] | str | None = None) -> None:
    """`comm` is a list of ranks or a communicator of mpi4py's. For the workers that it names, they
    alone then count. `process_sets` are registered; sets can always be added later, so "dynamic"
    changes nothing."""
    global _is_initialized
    if isinstance(process_sets, str) and process_sets.lower() != "dynamic":
        raise ArgumentError(f'process_sets is {process_sets!r}; give a list of sets, or "dynamic"')
    if not _is_initialized:
        _choose_workers(comm)
        path = os.environ.get("HOROVOD_TIMELINE", "")
        # A newcomer has rank 0 for now, and would overwrite the file.
        if path not in ("", "DYNAMIC") and not is_newcomer():
            marks_cycles = os.environ.get("HOROVOD_TIMELINE_MARK_CYCLES", "0") not in ("", "0")
            _timeline.start_timeline(path, marks_cycles)
    if process_sets and not isinstance(process_sets, str):
        _register_all(list(process_sets))
    _is_initialized = True


def shutdown() -> None:
    """Forgets the handles and the process sets. The group itself lasts until the process ends."""
    global _is_initialized
    _engine.finish()
    _timeline.stop_timeline()
    _process_sets.adopt({})
    _is_initialized, world.chosen = False, None


def is_initialized() -> bool:
    return _is_initialized


def add_process_set(process_set: ProcessSet | Sequence[int]) -> ProcessSet:
    """Collective among all workers, also those outside the set."""
    added = process_set if isinstance(process_set, ProcessSet) else ProcessSet(process_set)
    if added.ranks is None:
        raise UnsupportedError("only init takes a set of a communicator; make this one of ranks")
    _engine.agree("add_process_set", None, added.ranks)
    _process_sets.register(added)
    return added


def remove_process_set(process_set: ProcessSet) -> bool:
    """Collective among all workers. Returns whether the set was registered and could be removed."""
    number = process_set.process_set_id
    if not number or number not in registered:
        return False
    _engine.agree("remove_process_set", None, process_set.ranks)
    if process_set.included():
        _engine.submit(process_set, Call(Notice(CLOSE, CLOSE))).wait()
    _engine.current().forget(number)
    _process_sets.unregister(number)
    process_set.process_set_id = None
    return True


def rank() -> int:
    return world.rank


def size() -> int:
    return world.size


def _hosts() -> list[int]:
    """By rank."""
    return [c.py_group_host(_group.init()._handle, worker) for worker in world.members]


def _place_on_host() -> int:
    hosts = _hosts()
    return hosts[: rank()].count(hosts[rank()])


def local_rank() -> int:
    return _place_on_host() if world.chosen else _group.init().local_rank


def local_size() -> int:
    hosts = _hosts()
    return hosts.count(hosts[rank()])


def _cross() -> list[int]:
    """The workers that have this one's place among those that are now on their hosts."""
    own = _place_on_host()
    by_host: dict[int, list[int]] = {}
    for worker, host in enumerate(_hosts()):
        by_host.setdefault(host, []).append(worker)
    return [workers[own] for workers in by_host.values() if own < len(workers)]


def cross_rank() -> int:
    return _cross().index(rank())


def cross_size() -> int:
    return len(_cross())


def is_homogeneous() -> bool:
    """Whether all hosts have as many workers."""
    return len(set(Counter(_hosts()).values())) == 1


def gloo_enabled() -> bool:
    """Whether the group runs on torch.distributed."""
    return _group.init()._has_torch


def mpi_enabled() -> bool:
    return not gloo_enabled()


def mpi_threads_supported() -> bool:
    """Covey starts MPI for one thread at a time."""
    if not mpi_enabled():
        raise ArgumentError("the group runs on torch.distributed, and not on MPI")
    return False


def mpi_built() -> bool:
    return Path(c._library._name).resolve().with_name("libcovey_mpi.so").exists()


def gloo_built() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_gloo_available()


def nccl_built() -> int:
    """NCCL's version as a number if the group can use it, and else 0."""
    if not (gloo_enabled() and torch.distributed.is_nccl_available()):
        return 0
    major, minor, patch = torch.cuda.nccl.version()[:3]
    return int(10000 * major + 100 * minor + patch)


def cuda_built() -> bool:
    return torch.version.cuda is not None


def rocm_built() -> bool:
    return torch.version.hip is not None


def ccl_built() -> bool:
    return False


def ddl_built() -> bool:
    return False
