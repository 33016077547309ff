"""Programs that are given the variables of srun's tasks. tests/cluster has a real Slurm."""

import contextlib
import os
import socket
import subprocess
import sys

import pytest
from driver import BUILD, wait_until
from launch import command

from covey import _slurm

# Each prints one line for a group, whatever its size.
GATHERS = """
import os, covey
group = covey.init(timeout=100)
steps = group.allgather([int(os.environ.get("SLURM_STEP_ID", -1))])
if group.rank == 0:
    print(*steps, flush=True)
"""
PYTHON = [sys.executable, "-c", GATHERS]
WITHOUT_TORCH = [sys.executable, "-c", f"import sys; sys.modules['torch'] = None{GATHERS}"]
MEAN = [BUILD / "mean"]
PRINTED_ALONE = [(PYTHON, "0\n"), (MEAN, "499999.5\n")]
in_both_languages = pytest.mark.parametrize(("program", "line"), PRINTED_ALONE, ids=["python", "c"])


def task(rank, tasks=2, step=0, **more):
    values = {
        "JOB_ID": os.getpid(),
        "STEP_ID": step,
        "NTASKS": tasks,
        "STEP_NUM_TASKS": tasks,
        "STEP_NUM_NODES": 1,
        "STEP_NODELIST": "no-such-host",
        "NODEID": 0,
        "PROCID": rank,
        "LOCALID": rank,
    }
    named = {f"SLURM_{name}": value for name, value in values.items()}
    return {name: str(value) for name, value in (named | more).items()}


@pytest.fixture
def start():
    """No process outlives the test."""
    with contextlib.ExitStack() as stack:

        def starting(words, env, **options):
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen(words, env=os.environ | env, **streams, **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield starting


def printed(*processes):
    results = [process.communicate(timeout=200) for process in processes]
    assert not any(process.returncode for process in processes), results
    return "".join(output for output, _ in results)


def refusal(process):
    """The last line, which in a traceback is the error."""
    output, messages = process.communicate(timeout=200)
    assert (process.returncode, output) == (1, ""), messages
    message = messages.splitlines()[-1]
    for words in ["srun --mpi=pmix", "covey run", "COVEY_BACKEND=single"]:
        assert words in message
    return message


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_the_tasks_of_each_step_form_one_group(start):
    """The second step is one of `srun --mpi=pmi2`."""
    first = [start(PYTHON, task(rank)) for rank in range(2)]
    second = [start(PYTHON, task(rank, step=1, PMI_SIZE=2, PMI_RANK=rank)) for rank in range(2)]
    assert printed(*first, *second) == "0 0\n1 1\n"


def test_a_step_never_joins_another_that_has_its_port(start):
    place = {"MASTER_ADDR": "localhost", "MASTER_PORT": free_port()}
    stays = [*PYTHON[:-1], f"{GATHERS}input()"]
    first = [start(stays, task(rank, **place), stdin=subprocess.PIPE) for rank in range(2)]
    assert first[0].stdout.readline() == "0 0\n"
    second = [start(PYTHON, task(rank, step=1, **place)) for rank in range(2)]
    messages = list(map(refusal, second))
    assert all(f"localhost:{place['MASTER_PORT']}" in message for message in messages)
    assert f"step {os.getpid()}.0 has that port" in messages[1]


def test_a_task_may_begin_its_second_program_while_another_is_in_its_first(start):
    from torch.distributed import TCPStore

    place = {"MASTER_PORT": free_port()}
    stays = [*PYTHON[:-1], f"{GATHERS}input()"]
    slow = start(stays, task(0, **place), stdin=subprocess.PIPE)
    printed(start(PYTHON, task(1, **place)))
    store = TCPStore("127.0.0.1", place["MASTER_PORT"])
    word = store.get("covey/word/1")
    early = start(PYTHON, task(1, **place))
    wait_until(lambda: store.get("covey/word/1") != word)
    assert slow.communicate("\n", timeout=200)[0] == "0 0\n"
    assert printed(start(PYTHON, task(0, **place)), early) == "0 0\n"


@pytest.mark.parametrize("program", [WITHOUT_TORCH, MEAN], ids=["python", "c"])
def test_tasks_that_nothing_can_join_refuse(start, program):
    assert "srun started this program as one of 2 tasks" in refusal(start(program, task(1)))


@pytest.mark.parametrize(
    ("program", "variables"),
    [
        (PYTHON, {"PMIX_RANK": 0}),
        (MEAN, {"PMIX_RANK": 0}),
        (WITHOUT_TORCH, {"PMI_SIZE": 2}),
        (MEAN, {"PMI_SIZE": 2}),
    ],
    ids=["python-pmix", "c-pmix", "python-pmi2", "c-pmi2"],
)
def test_an_mpi_that_leaves_each_task_alone_is_found_out(start, program, variables):
    process = start(program, task(0, OMPI_MCA_btl="self", OMPI_MCA_pml="ob1", **variables))
    assert "srun started 2 tasks, but MPI made a group of 1" in refusal(process)


@in_both_languages
@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_NTASKS": "2", "SLURM_PROCID": "0", "SLURM_STEP_ID": "0"},
        task(0, tasks=1, SLURM_NTASKS=2, PMIX_RANK=0),
        task(1, COVEY_BACKEND="single"),
        task(1, TORCHELASTIC_RUN_ID="none"),
    ],
    ids=["batch script", "one task", "independent tasks", "a child of torchrun"],
)
def test_a_process_that_is_not_one_of_a_group_runs_alone(start, program, line, variables):
    assert printed(start(program, variables)) == line


@in_both_languages
def test_a_job_that_was_submitted_from_a_step_runs_alone(start, program, line):
    script = '(SLURM_TASK_PID=$BASHPID exec "$@"); exit'
    words = ["slurmstepd: [7.batch]", "-c", script, "bash", *program]
    assert printed(start(words, task(0), executable="bash")) == line


@pytest.mark.parametrize("program", [WITHOUT_TORCH, MEAN], ids=["python", "c"])
def test_what_is_typed_into_an_interactive_shell_runs_alone(start, program):
    """A step that is started from that shell has the same variables, and no terminal. And a program
    that is itself the task is no shell."""
    variables = task(0, SLURM_PTY_PORT=1, SLURM_TASK_PID=os.getpid())
    as_task = ["sh", "-c", 'SLURM_TASK_PID=$$ exec "$@"', "sh"]
    ours, theirs = os.openpty()
    with open(ours), open(theirs) as terminal:
        assert printed(start(["setsid", "--ctty", *program], variables, stdin=terminal))
        refusal(start(["setsid", "--ctty", *as_task, *program], variables, stdin=terminal))
    refusal(start(["setsid", *program], variables))


@pytest.mark.parametrize("launcher", ["covey", "torchrun"])
def test_a_launcher_inside_a_step_forms_its_own_group(start, tmp_path, launcher):
    (tmp_path / "gathers.py").write_text(GATHERS)
    words = command(launcher, 2, tmp_path, tmp_path / "gathers.py")
    assert printed(start(words, task(1, tasks=3))) == "0 0\n"


@pytest.mark.parametrize(
    ("hosts", "first"), [("a,b", "a"), ("n[09-10,3],x", "n09"), ("r[1,4]n[2-3]-ib,y[5]", "r1n2-ib")]
)
def test_tasks_meet_on_the_steps_first_host(monkeypatch, hosts, first):
    variables = task(1, SLURM_STEP_NUM_NODES=2, SLURM_STEP_NODELIST=hosts, SLURM_LOCALID=0)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    step = _slurm.step_without_pmix()
    assert (step.address, step.serves) == (first, True)


@pytest.mark.parametrize("port", ["x", "0", "65536"])
def test_a_bad_port_is_refused(monkeypatch, port):
    for name, value in task(0, MASTER_PORT=port).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match="MASTER_PORT is"):
        _slurm.step_without_pmix()
