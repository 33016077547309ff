"""A step of a user's PyTorch model on 2 workers, against DistributedDataParallel."""

import json
import os
import subprocess
import sys

from bench.support.common import COVEY, PYTHONPATH, TUNED_MALLOC, fresh, print_table

MODELS = ["ResNet-18", "distilgpt2"]
TORCHRUN = "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d"
TORCHRUN += " --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1"
LAUNCHERS = {
    "covey run": [str(COVEY), "run", "-n", "2", "--", sys.executable],
    "torchrun": [sys.executable, *TORCHRUN.split()],
}
RATIOS = {
    "8 slices, to DDP on the same 8": ("slices", "DDP, accumulating"),
    "with `overlap=True`": ("slices, overlapping", "DDP, accumulating"),
    "8 slices, to DDP on one batch": ("slices", "DDP"),
    "No slices, to DDP": ("shares", "DDP"),
}


def measure(model: str, launcher: str) -> dict[str, float]:
    folder = fresh("torch-step")
    folder.mkdir()
    env = os.environ | {"PYTHONPATH": PYTHONPATH, "GLIBC_TUNABLES": TUNED_MALLOC}
    env |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    script = ["-m", "bench.peers.torch_step", model, str(folder)]
    subprocess.run([*LAUNCHERS[launcher], *script], env=env, check=True, stdout=sys.stderr)
    seconds: dict[str, float] = json.loads((folder / "seconds.json").read_text())
    return seconds


def main() -> None:
    found = {(model, name): measure(model, name) for model in MODELS for name in LAUNCHERS}
    rows = [
        [
            f"{model}, `{launcher}`",
            f"{1000 * seconds['DDP, accumulating']:.0f}",
            *(f"{seconds[ours] / seconds[theirs]:.2f}" for ours, theirs in RATIOS.values()),
        ]
        for (model, launcher), seconds in found.items()
    ]
    print_table(["Model and launcher", "DDP on 8, ms", *RATIOS], rows)
    shares = [
        [
            model,
            *(f"{100 * seconds[way] / seconds['shares']:.1f}%" for way in ["commit", "no copy"]),
        ]
        for (model, launcher), seconds in found.items()
        if launcher == "covey run"
    ]
    print_table(["Model", "A commit that copies", "One that does not"], shares)


if __name__ == "__main__":
    main()
