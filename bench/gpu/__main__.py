"""python -m bench.gpu [NAME...] runs the benchmarks bench/gpu/NAME.py, or all of them."""

import subprocess
import sys
import time
from pathlib import Path


def run(name: str) -> bool:
    print(f"== bench/gpu/{name}.py", flush=True)
    began = time.monotonic()
    code = subprocess.call([sys.executable, "-m", f"bench.gpu.{name}"])
    print(f"({time.monotonic() - began:.0f} s)", flush=True)
    return code == 0


def main(names: list[str]) -> None:
    known = sorted(path.stem for path in Path(__file__).parent.glob("[!_]*.py"))
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"there is no GPU benchmark {unknown[0]}; there are {', '.join(known)}")
    if failed := [name for name in names or known if not run(name)]:
        sys.exit(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
