"""Hosts that share a file system and nothing else, on the network of bench/support/hosts.py.

Each has its own name, process ids, /run and /dev/shm, and sees the test's files in place of some in
/etc. Its first process waits on a pipe from the test. So however the test ends, the kernel ends
every process of the host, and its mounts go with them.
"""

import contextlib
import shutil
import subprocess
from pathlib import Path

from bench.support.hosts import hosts
from bench.support.processes import children, words_of

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# Open MPI names its temporary files by process id, which is unique on one host only.
TMPDIR = "/run/tmp"

# Its arguments are the host's name and the shared folder, which stays in sight even in /dev/shm.
BOOT = f"""set -e
hostname "$1"
mount -t tmpfs -o mode=755 run /run
mkdir -m 1777 {TMPDIR}
cd "$2"
mount -t tmpfs shm /dev/shm
mkdir -p "$2"
mount --no-canonicalize --bind . "$2"
for path in "$2"/etc/*; do mount --bind "$path" "/etc/${{path##*/}}"; done
echo up
cat
exit
"""


class Host:
    def __init__(self, name, init, folder):
        self.name, self.init, self.folder = name, init, folder
        self.started = []

    def start(self, *words, env=None, cwd=None, **options):
        """The program gets no variable of the test's own environment."""
        enter = [shutil.which("nsenter"), "--all", "--target", self.init]
        command = [*enter, "env", "--chdir", cwd or self.folder, *words]
        base = {"PATH": SYSTEM_PATH, "HOME": str(self.folder / "home"), "TMPDIR": TMPDIR}
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        process = subprocess.Popen(
            list(map(str, command)), env=base | (env or {}), text=True, **streams | options
        )
        self.started.append(process)
        return process

    def run(self, *words, code=0, **options):
        """With `code` None, any exit status will do."""
        return finish(self.start(*words, **options), code)

    def serve(self, program, *words):
        """Starts a daemon that stays in the foreground. pytest shows its log if the test fails."""
        self.start(shutil.which(program, path=SYSTEM_PATH), *words, stdout=None, stderr=None)


def finish(process, code=0):
    output, messages = process.communicate(timeout=200)
    assert code in (None, process.returncode), (
        f"exit {process.returncode}: {output}{messages or ''}"
    )
    return subprocess.CompletedProcess(process.args, process.returncode, output, messages)


class Cluster:
    def __init__(self, network, members):
        self.network, self.hosts = network, members
        self.head = members[0]

    def command_lines(self):
        """Of every process on every host."""
        pids = [pid for at in range(len(self.hosts)) for pid in self.network.processes(at)]
        return {" ".join(words_of(pid)) for pid in pids}


def write_etc(folder, names):
    """Root gets a new home, so that neither ssh nor a login's shell reads the real one."""
    etc = folder / "etc"
    etc.mkdir(exist_ok=True)
    (folder / "home").mkdir(exist_ok=True)
    addresses = [f"10.0.0.{at + 1} {name}\n" for at, name in enumerate(names)]
    (etc / "hosts").write_text("".join(["127.0.0.1 localhost\n", *addresses]))
    (etc / "nsswitch.conf").write_text("passwd: files\ngroup: files\nshadow: files\nhosts: files\n")
    users = Path("/etc/passwd").read_text().splitlines(keepends=True)
    others = [line for line in users if not line.startswith("root:")]
    (etc / "passwd").write_text("".join([f"root:x:0:0::{folder}/home:/bin/bash\n", *others]))
    (etc / "shadow").write_text("root:*:::::::\n")


@contextlib.contextmanager
def booted(name, namespace, folder):
    apart = ["--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]
    command = ["ip", "netns", "exec", namespace, "unshare", *apart]
    command += ["sh", "-c", BOOT, "sh", name, folder]
    started = []
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout.readline() == b"up\n", f"{name} did not start"
            host = Host(name, children(holder.pid)[0], folder)
            started = host.started
            yield host
    finally:
        for process in started:
            with process:
                process.kill()


@contextlib.contextmanager
def cluster(names, folder):
    """What the caller has put in `folder`/etc takes the place of the same name in /etc."""
    write_etc(folder, names)
    with hosts(len(names)) as network, contextlib.ExitStack() as stack:
        pairs = zip(names, network.names, strict=True)
        yield Cluster(network, [stack.enter_context(booted(*pair, folder)) for pair in pairs])
