"""What the benchmarks share: the command, the workloads and the peers' environments."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("COVEY_BUILD", "build")
COVEY = BUILD / "covey"
WORK = BUILD / "bench-data"
DATA = Path(os.environ.get("COVEY_TEST_DATA", ROOT.parent / "shared" / "data"))
PYTHONPATH = os.pathsep.join(map(str, [ROOT, BUILD / "python"]))
PEERS = Path(os.environ.get("COVEY_PEERS", ROOT / ".peers"))

G_NODES = 1_000_000
PEER_PACKAGES = {
    "dgl": "python=3.11 dgl=2.3.0=py311h1772aec_0 pytorch=2.3.1=cpu_mkl* torchdata<0.10"
    " libopenblas",
    "horovod": "python=3.9 horovod=0.28.1=cpu* pytorch=2.1.*=cpu* numpy<2",
    "plot": "python=3.12 matplotlib-base",
    "xgboost": "python=3.12 libxgboost=3.4.2=cpu* py-xgboost=3.4.2=cpu*",
    "pyg": "python=3.12 pyg-lib=0.4.0=cpu* pytorch_geometric=2.7.0 pytorch=2.7.1=cpu_mkl*"
    " libopenblas",
}
# Keeps freed memory in the process and puts it on huge pages, which both peers gain much from.
TUNED_MALLOC = (
    "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184:glibc.malloc.hugetlb=1"
)
PLANETOID_FLAGS = (
    "--fanout 10,10 --hidden 64 --dropout 0.5 --lr 0.01 --weight-decay 5e-4 --batch 140"
)


def processor() -> str:
    """A virtual machine's name for it often leaves out the generation, which the family gives."""
    info = Path("/proc/cpuinfo").read_text()
    facts = dict(re.findall(r"^(model name|cpu family)\s*: (.*)", info, re.MULTILINE))
    family = f", family {facts['cpu family']}" if "cpu family" in facts else ""
    return f"{len(os.sched_getaffinity(0))} cores of {facts.get('model name', 'a CPU')}{family}"


def has_bf16() -> bool:
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text()


def one_core() -> None:
    """Pins the calling process, and so its children, to one core."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def covey(*words: object) -> str:
    env = os.environ | {"PYTHONPATH": PYTHONPATH}
    command = [str(COVEY), *map(str, words)]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def fresh(name: str) -> Path:
    path = WORK / name
    shutil.rmtree(path, ignore_errors=True)
    WORK.mkdir(parents=True, exist_ok=True)
    return path


def workload_g(times: int = 1, parts: int = 8) -> Path:
    """Written anew each time, so that it is in the page cache as it is after an import."""
    path = fresh(f"G{times}")
    sizes = f"--nodes {times * G_NODES} --edges {20 * times * G_NODES} --features 100 --classes 47"
    covey("generate", "graph", *sizes.split(), "--parts", parts, "--out", path)
    return path


def limits() -> dict[str, float]:
    """One core's best rates, from bench/limits.c: flops, words or bytes a second."""
    rates: dict[str, float] = json.loads(subprocess.check_output([BUILD / "bench_limits"]))
    return rates


def scan_seconds(path: Path) -> float:
    """The least that reading a text file takes: finding the ends of its lines."""
    began = time.perf_counter()
    subprocess.run(["wc", "-l", path], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def data(name: str) -> Path:
    if not (DATA / name).exists():
        sys.exit(f"{DATA / name} is missing; point COVEY_TEST_DATA at the test data")
    return DATA / name


def planetoid(name: str) -> Path:
    folder = data(f"{name}-planetoid")
    path = fresh(name)
    files = ["--edges", folder / "edges.csv", "--nodes", folder / "nodes.csv"]
    files += ["--features", next(folder.glob("features.svm*"))]
    covey("import", *files, "--undirected", "--out", path)
    return path


def read_events(run: Path) -> list[Any]:
    path = run / "events.jsonl"
    text = path.read_text() if path.exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def peer_prefix(peer: str) -> Path:
    prefix = PEERS / peer
    if not (prefix / "bin" / "python").exists():
        tool = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if tool is None:
            sys.exit("the peers come from conda-forge; put micromamba, mamba or conda on PATH")
        print(f"Installing into {prefix}: {PEER_PACKAGES[peer]}", file=sys.stderr)
        create = [tool, "create", "-y", "-q", "-p", str(prefix), "--override-channels"]
        subprocess.run([*create, "-c", "conda-forge", *PEER_PACKAGES[peer].split()], check=True)
    return prefix


def run_peer(
    peer: str,
    module: str,
    *words: object,
    openblas: bool = False,
    workers: int = 1,
    threads: int | None = 1,
) -> Any:
    """Runs a module of bench/peers in a tuned peer, and returns the JSON that it prints last."""
    prefix = peer_prefix(peer)
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    env |= {"GLIBC_TUNABLES": TUNED_MALLOC, "DGLBACKEND": "pytorch"}
    env["PYTHONPATH"] = PYTHONPATH
    limited = ["MKL", "OPENBLAS", "OMP"] if threads else ["MKL", "OPENBLAS"]
    env |= {f"{name}_NUM_THREADS": str(threads or 1) for name in limited}
    if openblas:
        library = prefix / "lib" / "libopenblas.so.0"
        # The loader would only warn, and the peer would run on MKL under another name.
        if not library.exists():
            sys.exit(f"{library} is missing; remove {prefix} to have it installed again")
        env["LD_PRELOAD"] = str(library)
    command = [str(prefix / "bin" / "python"), "-m", f"bench.peers.{module}", *map(str, words)]
    if workers > 1:
        command = [str(COVEY), "run", "-n", str(workers), "--", *command]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stdout + done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print(flush=True)
