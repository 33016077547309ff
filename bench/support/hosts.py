"""Hosts on one machine: network namespaces on a bridge that reaches nothing else. It needs root."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

# Stands in for ssh. It passes over ssh's options, and finds the namespace from the address. Like a
# login, the command starts in the home folder, with no other variable of the caller's.
AGENT = """#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
name=PREFIX${1##*.}
shift
cd "$HOME"
exec ip netns exec "$name" unshare -um env -i HOME="$HOME" PATH=/usr/sbin:/usr/bin:/sbin:/bin \\
    sh -c "hostname $name; test ! -e $0.$name || . $0.$name; $*"
"""


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


@dataclass
class Hosts:
    names: list[str]
    agent: Path

    def limit(self, megabits: int | None, queue: str = "200ms") -> None:
        """Sets what each host can send in a second. Packets beyond the queue's time are dropped."""
        bucket = f"tbf rate {megabits}mbit burst 32kb latency {queue}"
        rule = bucket if megabits else "pfifo limit 10000"
        for name in self.names:
            ip(f"netns exec {name} tc qdisc replace dev eth0 root {rule}")

    def prepare(self, number: int, script: str) -> None:
        """Has each login to that host run the script first, with mounts of its own."""
        self.agent.with_name(f"{self.agent.name}.{self.names[number]}").write_text(script)

    def processes(self, number: int) -> list[int]:
        """Of the host with this place in `names`."""
        words = ["ip", "netns", "pids", self.names[number]]
        return list(map(int, subprocess.check_output(words).split()))

    def hostfile(self, slots: list[int]) -> Path:
        path = self.agent.with_name("hostfile")
        path.write_text("".join(f"10.0.0.{i + 1} slots={count}\n" for i, count in enumerate(slots)))
        return path

    def launcher(self) -> list[str]:
        """The words that run a command on the first host, from where it can reach the others."""
        agents = [
            f"{name}={self.agent}" for name in ["PRTE_MCA_plm_ssh_agent", "OMPI_MCA_plm_rsh_agent"]
        ]
        return ["ip", "netns", "exec", self.names[0], "env", *agents]


@contextmanager
def hosts(count: int) -> Iterator[Hosts]:
    prefix = f"covey{os.getpid()}h"
    switch = f"{prefix}0"
    made = []
    try:
        for number in range(count + 1):
            name = f"{prefix}{number}"
            ip(f"netns add {name}")
            made.append(name)
            if name == switch:
                ip(f"-n {switch} link add name bridge0 up type bridge")
                continue
            pair = f"type veth peer eth0 netns {name}"
            ip(f"-n {switch} link add name port{number} up master bridge0 {pair}")
            ip(f"-n {name} address add 10.0.0.{number}/24 dev eth0")
            ip(f"-n {name} link set eth0 up")
            ip(f"-n {name} link set lo up")
        with tempfile.TemporaryDirectory() as folder:
            agent = Path(folder) / "agent"
            agent.write_text(AGENT.replace("PREFIX", prefix))
            agent.chmod(0o755)
            yield Hosts(made[1:], agent)
    finally:
        for name in made:
            ip(f"netns delete {name}")
