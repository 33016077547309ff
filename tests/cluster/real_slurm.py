"""Three Slurm nodes, of which the first is also the controller. They have no sshd, so whatever
reaches another node has gone through Slurm."""

import contextlib
import os
import shlex

from driver import wait_until
from machines import TMPDIR, cluster

NAMES = ["node1", "node2", "node3"]

# Nothing here uses cgroups, which the nodes would share with the machine.
CONFIGURATION = """ClusterName=test
SlurmctldHost=node1
SlurmUser=root
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmctldDebug=error
SlurmdDebug=error
SlurmdLogFile={folder}/slurmd-%n.log
TmpFS={tmp}
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=node[1-3] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


def configure(folder):
    etc = folder / "etc"
    for name in ["munge", "slurm"]:
        (etc / name).mkdir(mode=0o700, parents=True)
    key = etc / "munge" / "munge.key"
    key.touch(mode=0o600)
    key.write_bytes(os.urandom(128))
    (etc / "slurm" / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, tmp=TMPDIR))
    # Unless it is told a version, slurmd stops at finding that no cgroups are mounted.
    (etc / "slurm" / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")


def start_munge(host):
    host.run("mkdir", "/run/munge", "/run/slurmctld", "/run/slurmd")
    host.serve("munged", "--foreground", "--seed-file", "/run/munge/seed")
    wait_until(lambda: host.run("munge", "--no-input", code=None).returncode == 0)


@contextlib.contextmanager
def slurm_cluster(folder):
    configure(folder)
    with cluster(NAMES, folder) as made:
        for host in made.hosts:
            start_munge(host)
        made.head.serve("slurmctld", "-D", "-i")
        wait_until(lambda: made.head.run("scontrol", "ping", code=None).returncode == 0)
        for host in made.hosts:
            host.serve("slurmd", "-D")
        states = ["sinfo", "--noheader", "--Node", "--format=%t"]
        wait_until(lambda: made.head.run(*states).stdout.split() == ["idle"] * len(NAMES))
        yield made


class Job:
    """A batch job with one task on each node, whose script is one of the command's verbs."""

    def __init__(self, cluster, command, verb, *words, **options):
        self.head = cluster.head
        words = [command, *verb.split(), *words]
        script = self.head.folder / "job.sh"
        script.write_text(f"#!/bin/sh\nexec {shlex.join(map(str, words))}\n")
        flags = [f"--nodes={len(NAMES)}", "--ntasks-per-node=1", "--no-kill", "--parsable"]
        flags += [f"--output={self.head.folder}/job-%j.log"]
        self.id = self.head.run("sbatch", *flags, script, **options).stdout.strip()

    def fields(self):
        shown = self.head.run("scontrol", "--oneliner", "show", "job", self.id).stdout
        return dict(word.split("=", 1) for word in shown.split() if "=" in word)

    def is_running(self):
        return self.fields()["JobState"] in ["PENDING", "CONFIGURING", "RUNNING", "COMPLETING"]

    def finish(self, code=0):
        wait_until(lambda: not self.is_running(), 200)
        output = (self.head.folder / f"job-{self.id}.log").read_text()
        assert self.fields()["ExitCode"] == f"{code}:0", output
        return output
