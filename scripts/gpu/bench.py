"""bench.py [NAME...] runs the benchmarks bench/gpu_NAME.py, or all of them, one after another."""

import subprocess
import sys
import time
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "bench"


def run(name: str) -> bool:
    print(f"== bench/gpu_{name}.py", flush=True)
    began = time.monotonic()
    code = subprocess.call([sys.executable, FOLDER / f"gpu_{name}.py"])
    print(f"({time.monotonic() - began:.0f} s)", flush=True)
    return code == 0


def main(names: list[str]) -> None:
    known = sorted(path.stem.removeprefix("gpu_") for path in FOLDER.glob("gpu_*.py"))
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"there is no GPU benchmark {unknown[0]}; there are {', '.join(known)}")
    if failed := [name for name in names or known if not run(name)]:
        sys.exit(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
