"""This process's place among the tasks that `srun` started, and where those meet."""

import os
import re
from dataclasses import dataclass

from covey._errors import ArgumentError
from covey._native import c

WAYS_OUT = (
    "use `srun --mpi=pmix`, run `covey run` in place of srun, or set COVEY_BACKEND=single if the "
    "tasks are independent"
)
# Linux gives outgoing connections the ports from 32768 on, and torchrun's default is 29500.
_PORTS = range(20000, 29001)
# The number of ports is a prime, so that any 9001 jobs in a row begin at different ones.
_PORTS_PER_JOB = 97


@dataclass(frozen=True)
class Step:
    name: str
    rank: int
    tasks: int
    address: str
    port: int
    serves: bool  # whether this task is the one that listens there


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


def _first_host() -> str:
    """Of "r[1-2]n[09,11],x" it is "r1n09". One host needs no name that resolves."""
    if _number("SLURM_STEP_NUM_NODES") == 1:
        return "127.0.0.1"
    hosts = os.environ.get("SLURM_STEP_NODELIST", "")
    return re.sub(r"\[(\d+)[^]]*\]", r"\1", hosts).partition(",")[0]


def _port(job: int, step: int) -> int:
    given = os.environ.get("MASTER_PORT")
    if not given:
        return _PORTS[(job * _PORTS_PER_JOB + step) % len(_PORTS)]
    if not 0 < _number("MASTER_PORT") < 2**16:
        raise ArgumentError(f"MASTER_PORT is {given!r}; give a port from 1 to 65535, or unset it")
    return int(given)


def step_without_pmix() -> Step | None:
    """None unless this is one of several tasks that neither the user nor PMIx joins."""
    tasks = int(c.py_srun_tasks())
    if not tasks or "COVEY_BACKEND" in os.environ or "PMIX_RANK" in os.environ:
        return None
    job, step, rank = map(_number, ["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID"])
    address = os.environ.get("MASTER_ADDR")
    # Under `--distribution=arbitrary`, task 0 need not be on the first host.
    is_first_there = _number("SLURM_NODEID") == _number("SLURM_LOCALID") == 0
    return Step(
        name=f"{job}.{step}",
        rank=rank,
        tasks=tasks,
        address=address or _first_host(),
        port=_port(job, step),
        serves=rank == 0 if address else is_first_there,
    )
