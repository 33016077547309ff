"""How the workers of a group over torch.distributed meet, under each launcher."""

import atexit
import os
import time
import uuid
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from covey._backend import Transport
from covey._errors import RestartError, UnsupportedError
from covey._native import c
from covey._roster import is_newcomer
from covey._slurm import WAYS_OUT, Step
from covey.torch._gloo import Gloo

_DEFAULT_TIMEOUT = 600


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


def connect(seconds: float, step: Step | None) -> Transport:
    """The workers meet by Covey's launcher, by a step of Slurm's, or by torchrun's variables."""
    timeout = timedelta(seconds=seconds or _DEFAULT_TIMEOUT)
    has_launcher = os.environ.get("COVEY_BACKEND") == "torch" and "COVEY_KEEPER" in os.environ
    if has_launcher and not dist.is_initialized():
        from covey.torch._elastic import Elastic

        return Elastic(timedelta(seconds=seconds or float(os.environ["COVEY_WAIT_SECONDS"])))
    if is_newcomer():
        raise UnsupportedError("a worker that has called init_process_group cannot join a group")
    if has_launcher:
        c.py_fix_group(None)
    if step:
        _join_step(step, timeout)
    elif not dist.is_initialized():
        store, rank, workers = next(dist.rendezvous("env://", timeout=timeout))
        _initialize(_meet(store, rank, workers, timeout), rank, workers, timeout)
    if os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0":
        os.environ["COVEY_RESTARTED"] = "1"
    return Gloo(dist.new_group(backend="gloo", timeout=timeout))
