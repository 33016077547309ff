"""[SEED [ROUNDS]]. Makes the same seeded random calls of Horovod and of covey.horovod, on several
workers, and fails on any difference that docs/reference/horovod.md lacks."""

import json
import os
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.support.common import ROOT, covey, fresh, peer_prefix, print_table

# The calls that Horovod refuses and Covey makes, with the words that the manual has for them.
ACCEPTED = {
    "strided tensor": "not contiguous",
    "other type": "every type",
    "scalar to gather": "no dimensions",
    "Adasum of any count": "any number of workers",
    "batch norm on a CPU": "on a CPU",
    "L-BFGS": "L-BFGS",
    "equal parameter names": "has a name twice",
    "unnamed parameter": "leaves a parameter out",
    "early zero_grad": "`zero_grad`",
    "extra pass": "more backward passes",
}
# Sums are rounded in another order. Anything may have travelled in half precision.
TOLERANCES = {"float16": 1e-2, "float32": 1e-5, "float64": 1e-9}
RUNS = [(3, "mpi"), (4, "torch")]
SCRIPT = ["-m", "bench.peers.horovod_calls"]


def read(folder: Path, workers: int) -> list[Any]:
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(workers)]


def of_horovod(workers: int, *words: str) -> list[Any]:
    programs, folder = peer_prefix("horovod") / "bin", fresh("horovod")
    folder.mkdir()
    command = [programs / "mpiexec", "-launcher", "fork", "-iface", "lo", "-n", str(workers)]
    command += [programs / "python", "-W", "ignore", *SCRIPT, "horovod.torch", folder, *words]
    env = {"PYTHONPATH": str(ROOT), "HOROVOD_DYNAMIC_PROCESS_SETS": "1", "OMP_NUM_THREADS": "1"}
    # The cases use a name again for other shapes and types, so its cache is left out.
    env["HOROVOD_CACHE_CAPACITY"] = "0"
    # Its threads spin while they wait, and there may be more of them than cores.
    env |= {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "MPIR_CVAR_POLLS_BEFORE_YIELD": "10"}
    env |= {"UCX_TLS": "self,sm", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    env |= {f"HOROVOD_STALL_{what}_TIME_SECONDS": "20" for what in ("CHECK", "SHUTDOWN")}
    subprocess.run(list(map(str, command)), env=os.environ | env, check=True, timeout=1800)
    return read(folder, workers)


def of_covey(workers: int, engine: str, *words: str) -> list[Any]:
    folder = fresh("covey-horovod")
    folder.mkdir()
    command = [sys.executable, *SCRIPT, "covey.horovod.torch", folder, *words]
    covey("run", "-n", workers, "--engine", engine, "--", *command)
    return read(folder, workers)


def differences(theirs: Any, ours: Any, least: float, path: str = "") -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict) and theirs.keys() == ours.keys():
        if "tensor" in theirs and all(theirs[key] == ours[key] for key in ("tensor", "shape")):
            tolerance = TOLERANCES.get(theirs["tensor"].rpartition(".")[2], 0)
            tolerance = max(tolerance, least) if tolerance else 0
            a, b = np.array(theirs["values"]), np.array(ours["values"])
            scale = np.abs(a[np.isfinite(a)]).max(initial=1)
            if not np.allclose(a, b, 0, tolerance * scale, equal_nan=True):
                yield f"{path}: {a[a != b][:4]} and {b[a != b][:4]}"
            return
        for key in theirs:
            yield from differences(theirs[key], ours[key], least, f"{path}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for place, (one, other) in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(one, other, least, f"{path}[{place}]")
    elif theirs != ours:
        yield f"{path}: {theirs!r:.300} and {ours!r:.300}"


def unlisted(label: str, theirs: Any, ours: Any, notes: str, engine: str) -> list[str]:
    """An error of Covey's may be of more types than Horovod's."""
    if "error" in theirs and "error" in ours and set(theirs["error"]) <= set(ours["error"]):
        # Two failures of a call that was meant to work compare nothing.
        return [f"both fail: {theirs['text']}"] if notes else []
    if "error" in theirs and "result" in ours and label in ACCEPTED:
        manual = " ".join((ROOT / "docs/reference/horovod.md").read_text().split())
        return [] if ACCEPTED[label] in manual.partition("## Differences")[2] else ["not listed"]
    if label in ("allgather", "broadcast") and "warned" in theirs:
        theirs["warned"] = []  # Horovod's backward pass uses its own deprecated argument.
    if label == "queries" and engine == "torch":
        theirs["result"]["list"][8:10] = [False, True]  # mpi_enabled and gloo_enabled
    return list(differences(theirs, ours, TOLERANCES["float16"] * ("FP16" in notes)))


def main(seed: str = "1", rounds: str = "30") -> None:
    counts: Counter[str] = Counter()
    failures: Counter[str] = Counter()
    for workers, engine in RUNS:
        sides = of_horovod(workers, seed, rounds), of_covey(workers, engine, seed, rounds)
        for theirs, ours in zip(*(zip(*side, strict=True) for side in sides), strict=True):
            label, _, notes = theirs[0]
            found = [
                f"worker {rank} of {workers}, {label} {notes:.400}\n    {text}"
                for rank, (one, other) in enumerate(zip(theirs, ours, strict=True))
                for text in unlisted(label, one[1], other[1], notes, engine)
            ]
            kind = "signatures" if label.startswith("signature") else label
            is_error = label in ACCEPTED or any("error" in one[1] for one in theirs)
            kind = "errors" if is_error and not notes else kind
            counts[kind] += 1
            failures[kind] += bool(found)
            print(*found[:1], sep="\n", end="\n" * bool(found), file=sys.stderr)
    rows = [[kind, str(count), str(failures[kind])] for kind, count in counts.items()]
    print_table(["Calls", "Cases", "With a difference that is not listed"], rows)
    sys.exit(1 if failures.total() else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
