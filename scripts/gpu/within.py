"""within.py COMMAND... runs a command with Covey on PATH and its package importable.

That Covey is the build in COVEY_BUILD, by default `build`. Where that folder holds no build but
the kit that `make gpu-kit` has packed on another machine, it is the kit, which this unpacks.
"""

import fcntl
import importlib.util
import os
import shutil
import sys
import tarfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ARCHIVES = ["libraries.tar.xz", "programs.tar.gz"]


def link_package(programs: Path) -> None:
    """As cmake/python.cmake does in a build folder."""
    package = programs / "python/covey"
    for folder, name in [("bin", "covey"), ("lib", "libcovey_python.so")]:
        (package / folder).mkdir(parents=True)
        (package / folder / name).symlink_to(programs / name)
    # The loader looks for the bundle from where the link to the library lies.
    (package / "lib/covey").symlink_to(programs.parent / "lib/covey")
    for path in (ROOT / "python/covey").iterdir():
        if path.name != "__pycache__":
            (package / path.name).symlink_to(path)


def unpacked(kit: Path) -> Path:
    """Returns the folder that stands for the build. Several commands may start at once."""
    home = kit.with_name("gpu-kit-unpacked")
    facts = [(kit / name).stat() for name in ARCHIVES]
    stamp, wanted = home / "stamp", repr([ROOT, *((one.st_size, one.st_mtime) for one in facts)])
    with (kit / ARCHIVES[0]).open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            shutil.rmtree(home, ignore_errors=True)
            for name in ARCHIVES:
                with tarfile.open(kit / name) as archive:
                    archive.extraction_filter = getattr(tarfile, "data_filter", None)
                    archive.extractall(home)
            link_package(home / "bin")
            stamp.write_text(wanted)
    return home / "bin"


def nvidia_libraries() -> list[Path]:
    """A machine may have cuBLAS and NCCL only in the packages that PyTorch has brought."""
    spec = importlib.util.find_spec("nvidia")
    homes = list(spec.submodule_search_locations or []) if spec else []
    patterns = ["*/lib/libcublas.so.*", "*/lib/libnccl.so.*"]
    return [file.parent for home in homes for one in patterns for file in Path(home).glob(one)]


def search_path(*folders: object) -> str:
    return os.pathsep.join(str(folder) for folder in folders if folder)


def main(command: list[str]) -> None:
    if not command:
        sys.exit(__doc__)
    env = dict(os.environ)
    build = ROOT / env.get("COVEY_BUILD", "build")
    if not (build / "CMakeCache.txt").exists():
        if not all((build / "gpu-kit" / name).exists() for name in ARCHIVES):
            sys.exit(f"{build} has neither a build nor a kit; run make, or bring build/gpu-kit")
        build = unpacked(build / "gpu-kit")
    env["COVEY_BUILD"] = str(build)
    env["PATH"] = search_path(build, env.get("PATH"))
    env["PYTHONPATH"] = search_path(build / "python", env.get("PYTHONPATH"))
    if folders := nvidia_libraries():
        env["LD_LIBRARY_PATH"] = search_path(env.get("LD_LIBRARY_PATH"), *folders)
    try:
        os.execvpe(command[0], command, env)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")


if __name__ == "__main__":
    main(sys.argv[1:])
