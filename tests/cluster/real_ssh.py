"""Two hosts with an sshd each, and keys that are made for them."""

import contextlib
import subprocess

from driver import wait_until
from machines import TMPDIR, cluster, finish

NAMES = ["alpha", "beta"]

# The test's folder lies under one that all may write, which StrictModes would refuse.
SERVER = f"""HostKey /etc/ssh/host_key
AuthorizedKeysFile /etc/ssh/user_key.pub
AuthenticationMethods publickey
StrictModes no
SetEnv TMPDIR={TMPDIR}
LogLevel ERROR
"""
CLIENT = """IdentityFile /etc/ssh/user_key
BatchMode yes
"""


def configure(folder):
    folder.mkdir(parents=True)
    for name in ["host_key", "user_key"]:
        words = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name]
        subprocess.run(words, check=True)
    (folder / "ssh_known_hosts").write_text(f"* {(folder / 'host_key.pub').read_text()}")
    (folder / "sshd_config").write_text(SERVER)
    (folder / "ssh_config").write_text(CLIENT)


@contextlib.contextmanager
def ssh_cluster(folder):
    configure(folder / "etc" / "ssh")
    with cluster(NAMES, folder) as made:
        for host in made.hosts:
            host.run("mkdir", "/run/sshd")
            host.serve("sshd", "-D", "-e")
        for name in NAMES:
            wait_until(lambda at=name: made.head.run("ssh", at, "true", code=None).returncode == 0)
        yield made


class Job:
    """One of the command's verbs, which is given a hostfile with one slot on each host."""

    def __init__(self, cluster, command, verb, *words, **options):
        hostfile = cluster.head.folder / "hostfile"
        hostfile.write_text("".join(f"{name} slots=1\n" for name in NAMES))
        words = [command, *verb.split(), "--hostfile", hostfile, *words]
        self.process = cluster.head.start(*words, stderr=subprocess.STDOUT, **options)

    def is_running(self):
        return self.process.poll() is None

    def finish(self, code=0):
        return finish(self.process, code).stdout
