"""Packs a build for a GPU machine that has neither Covey's libraries nor a network.

The kit is two archives, which scripts/gpu/within.py unpacks into one folder. programs.tar.gz has
`bin`, which is laid out like a build folder. libraries.tar.xz has the bundle, `lib/covey`, and is
packed again only when the environment has changed, since that is slow.
"""

import argparse
import hashlib
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import elf
from bundle import Bundle

PROGRAMS = ["covey", "libcovey.so", "libcovey_*.so", "test_cuda_*", "bench_cuda_*"]
FACTS = ["CMakeCache.txt", "cuda_tests.txt"]  # the tests read these
# It needs nothing of the environment, and its own search path leads to NVIDIA's libraries.
STANDS_ALONE = "libcovey_cuda.so"
BESIDE_THE_BUNDLE = "libcovey_mpi.so"  # which is where it looks for Open MPI's files


def stage_programs(build: Path, stage: Path, bundle: Bundle) -> list[Path]:
    (stage / "bin").mkdir()
    copies = [Path(shutil.copy(build / name, stage / "bin")) for name in FACTS]
    for source in (path for pattern in PROGRAMS for path in build.glob(pattern)):
        copy = stage / ("lib" if source.name == BESIDE_THE_BUNDLE else "bin") / source.name
        subprocess.run(["strip", "--strip-debug", "-o", copy, source], check=True)
        if copy.name != STANDS_ALONE:
            bundle.link(copy)
        copies.append(copy)
    return copies


def fingerprint(bundle: Bundle) -> str:
    """Of all that decides what the bundle holds."""
    packages = sorted(path.name for path in bundle.environment.glob("conda-meta/*.json"))
    scripts = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.*"))]
    return hashlib.sha256(repr([packages, sorted(bundle.places), scripts]).encode()).hexdigest()


def pack(build: Path, environment: Path, kit: Path, stage: Path) -> None:
    tools = elf.Tools(environment / "bin/patchelf", Path("strip"))
    bundle = Bundle(environment, stage / "lib/covey", tools)
    bundle.add_open_mpi()
    with tarfile.open(kit / "programs.tar.gz", "w:gz", compresslevel=1) as archive:
        for copy in stage_programs(build, stage, bundle):
            archive.add(copy, copy.relative_to(stage))

    stamp, wanted = kit / "libraries.sha256", fingerprint(bundle)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    stamp.unlink(missing_ok=True)
    bundle.copy_all()
    with tarfile.open(kit / "libraries.tar.xz", "w:xz", preset=2) as archive:
        archive.add(bundle.folder, "lib/covey")
    stamp.write_text(wanted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, required=True, help="conda's")
    parser.add_argument("build", type=Path, help="the build folder, which gets the kit too")
    options = parser.parse_args()
    if not (options.environment / "bin/prterun").exists():
        parser.error("the kit takes conda's libraries and Open MPI; build with DEPS=conda")
    kit = options.build / "gpu-kit"
    kit.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.build) as stage:
        pack(options.build, options.environment.resolve(), kit, Path(stage))
    size = sum(path.stat().st_size for path in kit.iterdir()) / 2**20
    print(f"Packed {kit}: {size:.0f} MiB")


if __name__ == "__main__":
    main()
