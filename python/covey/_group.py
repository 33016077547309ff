"""The group of workers, and its collectives on arrays."""

import atexit
import ctypes
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from covey import _slurm, _structs
from covey._arrays import Array, choice, integer, to_numpy
from covey._backend import Transport
from covey._caller import Caller, Handle
from covey._errors import ArgumentError, UnsupportedError
from covey._native import DTYPES, c
from covey._roster import is_newcomer

T = TypeVar("T")
OPS = ["sum", "min", "max"]  # by covey_op
MAX_THREADS = 1024
_LAUNCHERS = ["COVEY_CONTROL_FOLDER", "TORCHELASTIC_RUN_ID"]


def signature(*parts: object) -> int:
    """A hash of arguments that must be equal on all workers."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=7).digest())


def _writable(values: Any) -> Array:
    """An array over the memory of `values`, never a copy."""
    if hasattr(values, "detach"):
        values = values.detach().numpy()
    if not isinstance(values, np.ndarray) or values.dtype.hasobject:
        raise TypeError(f"this works in place, on an array or a tensor of numbers: {values!r:.60}")
    if not (values.flags.c_contiguous and values.flags.aligned and values.flags.writeable):
        raise ArgumentError("this works in place, so the array must be contiguous and writable")
    return values


class Group:
    """The workers of a run, as `covey.init` returns them.

    Every worker makes the same collective calls in the same order. They raise `ArgumentError` on
    all workers if the shapes or types differ, and `WorkerLostError` or `RestartError` when a worker
    is gone.
    """

    def __init__(self, _options: Any) -> None:
        if not isinstance(_options, _structs.GroupOptions):
            raise TypeError("get the group from covey.init()")
        self._caller = Caller()
        self._handle = Handle(self._caller, "group_create", c.group_destroy, _options)
        self._transport: Transport | None = None  # if it runs on torch.distributed
        self._local_rank = self._neighbors().index(self.rank)
        # Collective work that makes the workers' values equal again, as a commit needs them.
        self._before_commit: dict[Callable[[], None], None] = {}
        # Collective work for when this worker is through its slices, and for when the gradients of
        # a step have been averaged.
        self._after_slices: dict[Callable[[], None], None] = {}
        self._after_average: dict[Callable[[], None], None] = {}
        # An averager's local steps while the workers' parameters differ, which makes commits late;
        # and its outer momentum, which a state holds for it.
        self._local_steps: Any = None
        self._outer_momentum: Any = None
        self._step: Any = None  # the latest with slices
        # Whether other workers, or a later start, may have to compute what this process does.
        self._must_repeat = self.workers > 1 or any(name in os.environ for name in _LAUNCHERS)
        self._will_retry = False  # after a loss, as within a function of `covey.run`

    @property
    def rank(self) -> int:
        """From 0. Like the worker counts, it changes when the group recovers."""
        return int(c.group_rank(self._handle))

    @property
    def workers(self) -> int:
        return int(c.group_workers(self._handle))

    @property
    def local_rank(self) -> int:
        """Among the workers that started on this host. It stays through a recovery, since it names
        the worker's GPU, so afterwards it may be `local_workers` or more."""
        return self._local_rank

    @property
    def local_workers(self) -> int:
        return len(self._neighbors())

    def barrier(self) -> None:
        self._match("barrier")

    def allreduce(self, values: T, op: Literal["sum", "min", "max"] = "sum") -> T:
        """Combines an array or a CPU tensor in place, and returns it. It has 32 or 64 bit floats or
        integers, and every worker gets the same bits."""
        array = _writable(values)
        if array.dtype not in DTYPES:
            raise TypeError(f"an allreduce takes {', '.join(DTYPES)}, not {array.dtype}")
        choice("op", op, OPS)
        self._match("allreduce", op, array.shape, array.dtype)
        self._allreduce(array, op)
        return values

    def broadcast(self, values: T, root: int = 0) -> T:
        """Overwrites an array or a CPU tensor with `root`'s, and returns it."""
        array, root = _writable(values), integer("root", root, 0, self.workers - 1)
        self._match("broadcast", root, array.shape, array.dtype)
        self._do(c.group_broadcast, self._handle, root, array.nbytes, array)
        return values

    def allgather(self, values: ArrayLike) -> Array:
        """Joins the workers' arrays in rank order, along their first axis, whose size may vary."""
        array = np.ascontiguousarray(to_numpy(values))
        if array.dtype.hasobject:
            raise TypeError("an allgather takes no Python objects")
        counts = self._match("allgather", array.shape[1:], array.dtype, count=len(array))
        return self._allgather_rows(array, counts)

    def _settle(self) -> None:
        due, self._before_commit = self._before_commit, {}
        for settle in due:
            settle()

    def _notice_loss(self, seconds: float = 0) -> None:
        """Raises now what the next collective call would, if a worker is known to be lost."""
        if self._will_retry and self._transport and self._transport.has_lost_worker(seconds):
            self._do(c.group_agree, self._handle, ctypes.c_uint32())

    def _neighbors(self) -> list[int]:
        hosts = [c.py_group_host(self._handle, rank) for rank in range(self.workers)]
        return [rank for rank, host in enumerate(hosts) if host == hosts[self.rank]]

    @property
    def _has_torch(self) -> bool:
        return self._transport is not None

    @property
    def _generation(self) -> int:
        return int(c.py_group_generation(self._handle))

    @property
    def _threads(self) -> int:
        return int(c.py_group_threads(self._handle))

    def _do(self, work: Callable[..., T], *arguments: Any) -> T:
        result = self._caller.do(work, *arguments)
        c.py_report_progress()
        return result

    def _allgather(self, mine: Array) -> Array:
        result = np.empty((self.workers, *mine.shape), mine.dtype)
        self._do(c.group_allgather, self._handle, mine, mine.nbytes, result)
        return result

    def _match(self, call: str, *arguments: object, count: int = 0) -> Array:
        """Collective: raises on all workers unless their arguments are equal, since a transport
        that is given unequal sizes may abort. Returns every worker's `count`."""
        found = self._allgather(np.array([signature(call, *arguments), count]))
        differing = np.flatnonzero(found[:, 0] != found[0, 0])
        if len(differing):
            raise ArgumentError(
                f"workers 0 and {differing[0]} differ in a collective call, or in its shapes or "
                f"types; worker {self.rank} is in {call}{arguments!r:.200}"
            )
        return found[:, 1]

    def _allreduce(self, array: Array, op: str) -> None:
        dtype = DTYPES.index(array.dtype.name)
        self._do(c.group_allreduce, self._handle, OPS.index(op), dtype, array.size, array)

    def _allgather_rows(self, mine: Array, counts: Array) -> Array:
        if (counts == len(mine)).all():
            return self._allgather(mine).reshape(len(mine) * len(counts), *mine.shape[1:])
        padded = np.zeros((counts.max(), *mine.shape[1:]), mine.dtype)
        padded[: len(mine)] = mine
        gathered = zip(self._allgather(padded), counts, strict=True)
        return np.concatenate([rows[:count] for rows, count in gathered])


def _is_under_torch() -> bool:
    if "COVEY_BACKEND" in os.environ:
        return os.environ["COVEY_BACKEND"] == "torch"
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return True
    return all(name in os.environ for name in ["RANK", "WORLD_SIZE", "MASTER_ADDR"])


def _leave(group: Group) -> None:
    if group._caller.wait_until_idle():
        c.py_group_finish_at_exit(group._handle)


def _torch_transport(timeout: float) -> Transport | None:
    """None leaves the choice to the library, which takes MPI or a group of one."""
    step = None
    if not _is_under_torch() and not (step := _slurm.step_without_pmix()):
        return None
    try:
        from covey.torch._backend import connect
    except ImportError as error:
        if not step:
            under = "with --engine torch" if "COVEY_BACKEND" in os.environ else "under torchrun"
            raise UnsupportedError(f"{under}, Covey needs PyTorch: {error}") from error
        # MPICH can join the tasks of `srun --mpi=pmi2`, and the library finds out whether it has.
        if "PMI_SIZE" in os.environ:
            return None
        raise UnsupportedError(
            f"srun started this program as one of {step.tasks} tasks, and they need PMIx or "
            f"PyTorch to form a group ({error}); install PyTorch, {_slurm.WAYS_OUT}"
        ) from error
    return connect(timeout, step)


def _create(threads: int, timeout: float) -> Group:
    transport = _torch_transport(timeout)
    backend = transport and transport.backend()
    # A newcomer is alone at first, but not on its host.
    neighbors = int(os.environ["LOCAL_WORLD_SIZE"]) if is_newcomer() else 0
    if neighbors and not threads:
        threads = min(max(c.py_cores() // neighbors, 1), MAX_THREADS)
    group = Group(_structs.GroupOptions(backend=backend, threads=threads, timeout=timeout))
    group._transport = transport
    if transport and transport.can_regroup:
        group._local_rank = int(os.environ["LOCAL_RANK"])
    if is_newcomer():
        c.py_group_mark_newcomer(group._handle)
    # C's exit handlers run after Python has dropped its objects.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(group))
    atexit.register(_leave, group)
    # Each worker's PyTorch would take all the host's cores.
    is_shared = max(group.local_workers, neighbors) > 1
    if "torch" in sys.modules and "OMP_NUM_THREADS" not in os.environ and is_shared:
        sys.modules["torch"].set_num_threads(group._threads)
    return group


_world: Group | None = None
_creating = threading.Lock()


def init(*, threads: int = 0, timeout: float = 0) -> Group:
    """Joins the other workers, and returns the group. Later calls return the same one.

    Under `covey run` and `mpirun` it uses MPI. Under `covey run --engine torch` and `torchrun` it
    uses `torch.distributed`, which it initialises unless the program has. The tasks of `srun` use
    MPI if they have PMIx, and `torch.distributed` if not. Alone, the group has one worker.

    `threads` are for Covey's own work; 0 shares a host's cores among its workers. `timeout` is the
    longest wait for another worker, in seconds; 0 follows `covey run`, or else is 600.
    """
    global _world
    if _world is None:
        with _creating:
            if not 0 <= timeout <= 1e8:
                raise ArgumentError(f"timeout is {timeout}, and must be from 0 to 1e8")
            _world = _world or _create(integer("threads", threads, 0, MAX_THREADS), timeout)
    return _world


def alone(threads: int) -> Group:
    """A group of this process only, whatever started it."""
    return Group(_structs.GroupOptions(backend=c.py_single_backend(), threads=threads))
