"""This process's place among the tasks that `srun` started, and where those meet."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from covey._errors import ArgumentError

WAYS_OUT = (
    "use `srun --mpi=pmix`, run `covey run` in place of srun, or set COVEY_BACKEND=single if the "
    "tasks are independent"
)
# With any of these, the group is for the user's choice, a launcher or PMIx to form.
_OTHER_STARTS = [
    "COVEY_BACKEND",
    "OMPI_COMM_WORLD_SIZE",
    "MPI_LOCALNRANKS",
    "TORCHELASTIC_RUN_ID",
    "PMIX_RANK",
]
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


def _is_in_batch_script() -> bool:
    """A job that was submitted from a step inherits that step's variables. Only the title of the
    task's parent, such as "slurmstepd: [12.batch]", tells its script from a task of that step."""
    try:
        status = Path(f"/proc/{_number('SLURM_TASK_PID')}/status").read_bytes()
        parent = int(status.partition(b"\nPPid:")[2].split()[0])
        title = Path(f"/proc/{parent}/cmdline").read_bytes().partition(b"\0")[0]
    except OSError:
        return False
    return b".batch]" in title


def _is_typed_into_shell() -> bool:
    """What is typed into the shell of `srun --pty` runs on one task only."""
    if "SLURM_PTY_PORT" not in os.environ or _number("SLURM_TASK_PID") == os.getpid():
        return False
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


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
    """None unless this is one of several tasks that nothing else joins. The rules are those of
    `srun_tasks` in src/group/backends.c."""
    tasks = _number("SLURM_STEP_NUM_TASKS")
    if tasks < 2 or any(name in os.environ for name in _OTHER_STARTS):
        return None
    if _is_in_batch_script() or _is_typed_into_shell():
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
