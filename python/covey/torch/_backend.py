"""A group's backend over torch.distributed, on Gloo."""

import atexit
import os
import time
import uuid
from collections import Counter
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from covey._arrays import view
from covey._backend import Transport
from covey._errors import RestartError
from covey._slurm import WAYS_OUT, Step

_DEFAULT_TIMEOUT = 600
_TAG_BITS = 15  # of COVEY_MAX_TAG


def _name_attempt(store: Any, rank: int, workers: int, seconds: float) -> str:
    """A name that this start's workers share, and no earlier start's.

    torchrun's store outlives a restart, so under their usual keys the workers would find addresses
    of dead ones. Its count of restarts will not do, since each host keeps its own. So each worker
    posts a fresh word, and worker 0 answers whatever words it finds until all have confirmed.
    """
    word = uuid.uuid4().hex
    if rank > 0:
        store.set(f"word/{rank}", word)
        name: str = store.get(f"answer/{word}").decode()
        store.set(f"{name}/confirmed/{rank}", "")
        return name
    waiting, deadline = set(range(1, workers)), time.monotonic() + seconds
    while waiting := {peer for peer in waiting if not store.check([f"{word}/confirmed/{peer}"])}:
        if time.monotonic() > deadline:
            raise RestartError(f"worker {min(waiting)} did not start in {seconds:g} seconds")
        for peer in waiting:
            if store.check([f"word/{peer}"]):
                store.set(f"answer/{store.get(f'word/{peer}').decode()}", word)
        time.sleep(0.005)
    return word


def _shut_down() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _meet(store: Any, rank: int, workers: int, timeout: timedelta) -> Any:
    """Returns this start's own part of the store."""
    store.set_timeout(timeout)
    name = _name_attempt(dist.PrefixStore("covey", store), rank, workers, timeout.total_seconds())
    return dist.PrefixStore(name, store)


def _initialize(store: Any, rank: int, workers: int, timeout: timedelta) -> None:
    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group(
        "cpu:gloo,cuda:nccl" if has_nccl else "gloo",
        store=store,
        rank=rank,
        world_size=workers,
        timeout=timeout,
    )
    atexit.register(_shut_down)


def _open_store(step: Step, timeout: timedelta) -> Any:
    """Another step may have the same port, so the store says whose it is."""
    store = dist.TCPStore(step.address, step.port, is_master=step.serves, timeout=timeout)
    if step.serves:
        store.set("covey/step", step.name)
    owner = store.get("covey/step").decode()
    if owner != step.name:
        raise RuntimeError(f"step {owner} has that port")
    return store


def _meet_in_step(step: Step, timeout: timedelta) -> Any:
    """Where each task runs one program after another, a quick task finds the store of the program
    before, and must try again when that closes."""
    deadline = time.monotonic() + timeout.total_seconds()
    while True:
        try:
            return _meet(_open_store(step, timeout), step.rank, step.tasks, timeout)
        except dist.DistNetworkError:
            if step.serves or time.monotonic() > deadline:
                raise
        time.sleep(0.1)


def _join_step(step: Step, timeout: timedelta) -> None:
    try:
        _initialize(_meet_in_step(step, timeout), step.rank, step.tasks, timeout)
    except (RuntimeError, RestartError) as error:
        cause = str(error).partition("\n")[0]
        raise RestartError(
            f"task {step.rank} of the {step.tasks} that srun started cannot meet the others at "
            f"{step.address}:{step.port} ({cause}); set MASTER_ADDR to task 0's host and "
            f"MASTER_PORT to a port that is free there, {WAYS_OUT}"
        ) from error


class _Gloo(Transport):
    def __init__(self, timeout: timedelta) -> None:
        super().__init__(dist.get_rank(), dist.get_world_size())
        # A group of its own, so that the program's collectives cannot come between Covey's.
        self._group: Any = dist.new_group(backend="gloo", timeout=timeout)
        self._sequence: Counter[tuple[bool, int, int]] = Counter()

    def _post(self, is_send: bool, tag: int, message: Any) -> Any:
        """Gloo does not promise an order among messages with equal tags, so none are equal."""
        key = (is_send, message.peer, tag)
        self._sequence[key] = (self._sequence[key] + 1) % 2 ** (31 - _TAG_BITS)
        data = torch.from_numpy(view(message.data, message.bytes, "u1"))
        post = self._group.send if is_send else self._group.recv
        return post([data], message.peer, self._sequence[key] << _TAG_BITS | tag)

    def start(self, tag: int, sends: list[Any], receives: list[Any]) -> Any:
        works = [self._post(False, tag, message) for message in receives]
        return works + [self._post(True, tag, message) for message in sends]

    def wait(self, batch: Any, seconds: float) -> None:
        """Dropping a failed batch's works makes Gloo let go of their buffers."""
        deadline = time.monotonic() + seconds
        for work in batch:
            # A timeout of 0 would be none.
            work.wait(timedelta(seconds=max(deadline - time.monotonic(), 0.001)))

    def agree(self, flags: int, seconds: float) -> int:
        word = torch.tensor([flags], device="cpu")
        work: Any = dist.all_reduce(word, dist.ReduceOp.BOR, self._group, async_op=True)
        work.wait(timedelta(seconds=seconds))
        return int(word)


def connect(seconds: float, step: Step | None) -> Any:
    """Without a step of Slurm's, the workers meet as torchrun's variables say."""
    timeout = timedelta(seconds=seconds or _DEFAULT_TIMEOUT)
    if step:
        _join_step(step, timeout)
    elif not dist.is_initialized():
        store, rank, workers = next(dist.rendezvous("env://", timeout=timeout))
        _initialize(_meet(store, rank, workers, timeout), rank, workers, timeout)
    if os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0":
        os.environ["COVEY_RESTARTED"] = "1"
    return _Gloo(timeout).backend()
