"""Makes an installation independent of the conda environment that it was built against.

It copies the libraries that Covey's files need into one folder, the bundle, and points those files
at the copies. Each copy gets a name of its own, such as libgomp-covey.so.1, so that no other
program or library is ever given it in place of the system's. cmake/bundle.cmake runs this.
"""

import argparse
import os
import re
import shutil
from pathlib import Path

import elf
from licences import copy_licences

# A process must have one unwinder, and every system has this one.
FROM_THE_SYSTEM = {"libgcc_s.so.1"}
# What Open MPI and its fabrics load at run time. Covey hands MPI no device memory.
MPI_MODULES = ["lib/pmix/*.so", "lib/ucx/libuct_*.so.?", "lib/ucc/*.so"]
DEVICE_MODULES = re.compile("cuda|nccl|gda|rocm")
MPI_DATA = [
    "etc/openmpi-mca-params.conf",
    "etc/prte*",
    "etc/pmix*",
    "etc/ucx/*",
    "share/openmpi/help-*",
    "share/openmpi/*.ini",
    "share/openmpi/amca-param-sets/*",
    "share/pmix/help-*",
    "share/prte/**/*",
]
PMIX_SETTINGS = """
# The default store needs one free address in every process. With glibc 2.28 on a recent kernel it
# chooses an impossible one, and no worker starts.
gds = hash
"""


class Bundle:
    def __init__(self, environment: Path, folder: Path, tools: elf.Tools) -> None:
        self.environment, self.folder, self.tools = environment, folder, tools
        self.places: dict[Path, Path] = {}  # of the ELF files, by their real paths
        self.data: set[Path] = set()

    def place(self, source: Path, place: str) -> None:
        self.places[source.resolve()] = self.folder / place

    def add_data(self, source: Path) -> None:
        copy = self.folder / source.relative_to(self.environment)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
        self.data.add(source.resolve())

    def add_open_mpi(self) -> None:
        """A wheel holds no links, so each file goes under the one name by which it is loaded."""
        home = self.environment
        for name in ("mpirun", "prted", "ompi_info"):
            self.place(home / "bin" / name, f"libexec/{name}")
            (self.folder / "bin").mkdir(parents=True, exist_ok=True)
            shutil.copy(Path(__file__).with_name("mpi_program.sh"), self.folder / "bin" / name)
            (self.folder / "bin" / name).chmod(0o755)
        self.place(home / "bin/prterun", "bin/prterun")
        for module in (path for pattern in MPI_MODULES for path in home.glob(pattern)):
            if not DEVICE_MODULES.search(module.name):
                self.place(module, str(module.relative_to(home)))
        # libibverbs looks for its drivers beside itself once they are not in its own folder.
        for driver in home.glob("lib/libibverbs/*.so"):
            self.place(driver, f"lib/{driver.name}")
        for file in (path for pattern in MPI_DATA for path in home.glob(pattern)):
            if file.is_file():
                self.add_data(file)
        with (self.folder / "etc/pmix-mca-params.conf").open("a") as settings:
            settings.write(PMIX_SETTINGS)

    def _find(self, name: str, folders: list[Path]) -> Path | None:
        """The place in the bundle of a needed library, or None if it is the system's."""
        found = [folder / name for folder in folders if (folder / name).exists()]
        if not found or name in FROM_THE_SYSTEM:
            return None
        private = self.folder / "lib" / name.replace(".so", "-covey.so", 1)
        return self.places.setdefault(found[0].resolve(), private)

    def link(self, file: Path, *folders: Path) -> None:
        """Points a file at the bundle's copies of what it needs, and has those copied."""
        renames, search = [], set()
        for name in self.tools.needed(file):
            if place := self._find(name, [self.environment / "lib", *folders]):
                renames += ["--replace-needed", name, place.name]
                search.add(f"$ORIGIN/{os.path.relpath(place.parent, file.parent)}")
        # patchelf is reliable with one kind of change at a time.
        self.tools.patch(file, "--remove-rpath")
        if renames:
            self.tools.patch(file, *renames)
            self.tools.patch(file, "--force-rpath", "--set-rpath", ":".join(sorted(search)))

    def _copy(self, source: Path, place: Path) -> None:
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, place)
        place.chmod(0o755)
        self.tools.strip(place)
        data = elf.make_cxx_private(elf.forget_prefix(place.read_bytes(), self.environment))
        place.write_bytes(elf.drop_uniqueness(data) if "libstdc++" in place.name else data)
        if ".so" in place.name:
            self.tools.patch(place, "--set-soname", place.name)
        self.link(place, source.parent)

    def copy_all(self) -> None:
        copied: set[Path] = set()
        while waiting := self.places.keys() - copied:
            for source in sorted(waiting):
                self._copy(source, self.places[source])
            copied |= waiting
        # xxHash is compiled into Covey from its header.
        used = copied | self.data | {self.environment / "include/xxhash.h"}
        copy_licences(self.environment, used, self.folder / "licenses")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, required=True, help="conda's")
    parser.add_argument("--folder", type=Path, required=True, help="the bundle to make")
    parser.add_argument("--strip", type=Path, required=True, help="the program")
    parser.add_argument("--open-mpi", action="store_true", help="take its programs and fabrics")
    parser.add_argument("--xgboost", type=Path, help="a libxgboost of the environment to take")
    parser.add_argument("files", type=Path, nargs="+", help="Covey's own, as installed")
    options = parser.parse_args()
    environment = options.environment.resolve()
    bundle = Bundle(
        environment, options.folder, elf.Tools(environment / "bin/patchelf", options.strip)
    )
    if options.open_mpi:
        bundle.add_open_mpi()
    if options.xgboost:
        bundle.place(options.xgboost, "xgboost/lib/libxgboost.so")
    for file in options.files:
        file.write_bytes(elf.forget_prefix(file.read_bytes(), environment))
        bundle.link(file)
    bundle.copy_all()


if __name__ == "__main__":
    main()
