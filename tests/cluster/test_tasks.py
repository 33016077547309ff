"""Programs that a real srun starts. They use this build, whatever COVEY_COMMAND says."""

import shlex
import sys

import pytest
from driver import BUILD, wait_until

GATHERS = """
import socket, covey
group = covey.init(timeout=100)
hosts = group.allgather([int(socket.gethostname().removeprefix("node"))])
if group.rank == 0:
    print(*hosts)
"""
MEAN = BUILD / "mean"
ENV = {"PYTHONPATH": str(BUILD / "python")}
TWO_NODES = ["srun", "--nodes=2", "--ntasks=2"]


@pytest.fixture
def script(memory_path):
    """It prints one line for a group, with the number of each worker's node."""
    (memory_path / "gathers.py").write_text(GATHERS)
    return [sys.executable, str(memory_path / "gathers.py")]


@pytest.mark.parametrize("mpi", ["none", "pmi2", "pmix"])
def test_a_python_script_forms_one_group(slurm, script, mpi):
    assert slurm.head.run(*TWO_NODES, f"--mpi={mpi}", *script, env=ENV).stdout == "1 2\n"


def test_task_0_need_not_be_on_the_first_node(slurm, script):
    placing = ["--ntasks=3", "--distribution=arbitrary", "--nodelist=node3,node2,node3"]
    assert slurm.head.run("srun", *placing, *script, env=ENV).stdout == "3 2 3\n"


def test_a_c_program_forms_one_group_with_pmix(slurm):
    assert slurm.head.run(*TWO_NODES, "--mpi=pmix", MEAN).stdout == "499999.5\n"


@pytest.mark.parametrize("mpi", ["none", "pmi2"])
def test_a_c_program_refuses_without_pmix(slurm, mpi):
    done = slurm.head.run(*TWO_NODES, f"--mpi={mpi}", MEAN, code=1)
    assert done.stdout == ""
    assert done.stderr.count("use `srun --mpi=pmix`") == 2


def test_tasks_stay_apart_if_they_are_told_to(slurm):
    done = slurm.head.run(*TWO_NODES, MEAN, env={"COVEY_BACKEND": "single"})
    assert done.stdout == "499999.5\n" * 2


def test_torchrun_forms_its_own_group(slurm, script):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=node1:29400"]
    done = slurm.head.run(*TWO_NODES, "--mpi=pmix", *torchrun, script[1], env=ENV)
    assert sorted(done.stdout.split()) == ["1", "1", "2", "2"]


def test_mpirun_forms_its_own_group(slurm, script):
    """Its daemons are a step of 2 tasks, and there are 4 workers."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    mpirun = cache.partition("\nMPIEXEC_EXECUTABLE:FILEPATH=")[2].partition("\n")[0]
    allocation = ["salloc", "--nodelist=node2,node3", "--ntasks-per-node=2"]
    done = slurm.head.run(*allocation, mpirun, "--allow-run-as-root", "-n", 4, *script, env=ENV)
    assert done.stdout == "2 2 3 3\n"


def test_an_interactive_shell_runs_alone_and_its_steps_form_groups(slurm, script, memory_path):
    typed = f"{shlex.join(script)}; {shlex.quote(str(MEAN))}; srun --overlap {shlex.join(script)}"
    shell = f"if [ $SLURM_PROCID = 0 ]; then ({typed}) >printed; fi"
    session = shlex.join([*TWO_NODES, "--pty", "sh", "-c", shell])
    slurm.head.run("script", "--quiet", "--return", "--command", session, "/dev/null", env=ENV)
    assert (memory_path / "printed").read_text() == "1\n499999.5\n1 2\n"


def test_a_job_that_a_step_submits_runs_alone(slurm, script, memory_path):
    """It inherits the variables of that step."""
    commands = f"{shlex.join(script)}; exec {shlex.quote(str(MEAN))}"
    sbatch = ["sbatch", "--nodelist=node3", "--output=printed", "--wrap", commands]
    slurm.head.run(
        *TWO_NODES, "sh", "-c", f"[ $SLURM_PROCID = 1 ] || {shlex.join(sbatch)}", env=ENV
    )
    wait_until(lambda: not slurm.head.run("squeue", "--noheader").stdout, 200)
    assert (memory_path / "printed").read_text() == "3\n499999.5\n"
