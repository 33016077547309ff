"""Copies the licences of the conda packages that a bundle takes files from."""

import json
import shutil
from pathlib import Path
from typing import Any

NOTICE = """The packages below are conda-forge's builds. Covey has stripped their files, and changed
the names and paths by which they find each other. Each licence is in the folder of its package's
name. The recipe in each package's archive, under info/recipe, names its source code.

xgboost-cpu, if it is here, is PyPI's build. It has its own libgomp, under libgomp's licence.

"""


def _own_texts(environment: Path, package: dict[str, Any]) -> list[Path]:
    unpacked = Path(package["extracted_package_dir"])
    if not unpacked.is_dir():
        raise SystemExit(
            f"{unpacked} held the licence of {package['name']} and is gone; "
            f"remove {environment} and run `make` again"
        )
    return sorted((unpacked / "info" / "licenses").glob("*"))


def _texts(environment: Path, packages: dict[str, Any], name: str) -> list[Path]:
    if "GCC-exception" not in packages[name]["license"]:
        return _own_texts(environment, packages[name])
    # GCC's libraries come with their exception alone. patchelf has the GPL that it is added to.
    exception = environment / "share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION"
    return [exception, *_own_texts(environment, packages["patchelf"])]


def copy_licences(environment: Path, files: set[Path], folder: Path) -> None:
    records = [json.loads(path.read_text()) for path in environment.glob("conda-meta/*.json")]
    packages = {record["name"]: record for record in records}
    owners = {environment / file: record["name"] for record in records for file in record["files"]}
    notice = NOTICE
    for name in sorted({owners[file] for file in files}):
        package, texts = packages[name], _texts(environment, packages, name)
        if not texts:
            raise SystemExit(f"conda-forge's {name} comes with no licence, so it cannot be bundled")
        (folder / name).mkdir(parents=True)
        for text in texts:
            if text.is_dir():
                shutil.copytree(text, folder / name / text.name)
            else:
                shutil.copy(text, folder / name)
        notice += f"{name} {package['version']}: {package['license']}\n"
        notice += f"    conda-forge/{package['subdir']}/{package['fn']}\n"
    (folder / "NOTICE").write_text(notice)
