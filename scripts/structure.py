"""Checks the sources' structure, as drawn in docs/internals/architecture.md.

Usage: structure.py [ROOT]

A folder may use only those in earlier rows of the diagram, and only through the header that has
that folder's own name, or through its device.h. No files may depend on each other in a circle, in
C or in Python.
"""

import ast
import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

OUTSIDE = ("cli", "python", "bench")
C = (".c", ".h", ".cu", ".cuh")
INCLUDE = re.compile(r'^\s*#\s*include ["<](.+)[">]', re.MULTILINE)
COMMENT_OR_TEXT = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])\'', re.S)
# clang-format starts a definition at the margin, and puts a function's brace there too.
FUNCTION = re.compile(r"^(static )?(?:\w[\w *]*?[ *])?(\w+)\([^;{}]*\)\n\{", re.MULTILINE)
VARIABLE = re.compile(r"^(static )?\w[\w *]*?[ *](\w+)(?:\[\w*\])* =", re.MULTILINE)
# Members are left out, since they may have the name of another file's function.
NAME = re.compile(r"(?<![\w.])(?<!->)[A-Za-z_]\w*")

Uses = dict[str, set[str]]


def rows_of_folders(root: Path) -> dict[str, int]:
    page = (root / "docs/internals/architecture.md").read_text()
    rows = page.partition("```folders\n")[2].partition("```")[0].splitlines()
    return {name: number for number, row in enumerate(rows) for name in re.findall(r"\w+", row)}


def folder_of(path: Path) -> str:
    return path.parts[1] if path.parts[0] == "src" else path.parts[0]


def resolve(root: Path, source: Path, name: str) -> Path | None:
    candidates = (source.parent / name, Path("src", name), Path("cli", name))
    found = next((root / path for path in candidates if (root / path).is_file()), None)
    return found.resolve().relative_to(root) if found else None


def c_uses(root: Path) -> Iterator[tuple[Path, Path, str]]:
    """Each C file with a header that it includes, or with a file whose function it names."""
    folders = ("src", *OUTSIDE)
    paths = sorted(
        path for folder in folders for path in (root / folder).rglob("*") if path.suffix in C
    )
    texts = {path.relative_to(root): path.read_text() for path in paths}
    code = {path: COMMENT_OR_TEXT.sub("", text) for path, text in texts.items()}
    homes: dict[str, Path] = {}
    own: dict[Path, set[str]] = {path: set() for path in code}
    for path, text in code.items():
        for is_static, name in FUNCTION.findall(text) + VARIABLE.findall(text):
            own[path].add(name)
            if not is_static and path.suffix in (".c", ".cu"):
                homes[name] = path
    for path, text in texts.items():
        for name in INCLUDE.findall(text):
            if header := resolve(root, path, name):
                yield path, header, f"includes {header}"
        # What a header merely declares is no use of it.
        body = code[path] if path.suffix in (".c", ".cu") else inline_bodies(code[path])
        for name in sorted(set(NAME.findall(body)) & homes.keys() - own[path]):
            is_shared = name.startswith(("cv_", "covey_"))
            if is_shared or folder_of(homes[name]) == folder_of(path):
                yield path, homes[name], f"uses {name} of {homes[name]}"


def inline_bodies(header: str) -> str:
    return "".join(re.findall(r"^\{$.*?^\}$", header, re.MULTILINE | re.S))


def python_uses(root: Path) -> Uses:
    """Each module's imports from the package, also those in functions and those only for types."""
    files = sorted((root / "python" / "covey").rglob("*.py"))
    paths = [path.relative_to(root / "python").with_suffix("").parts for path in files]
    names = [".".join(parts).removesuffix(".__init__") for parts in paths]
    uses: Uses = {name: set() for name in names}
    for file, parts, name in zip(files, paths, names, strict=True):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                uses[name] |= {alias.name for alias in node.names} & uses.keys()
            elif isinstance(node, ast.ImportFrom):
                package = parts[: -node.level] if node.level else ()
                base = ".".join((*package, node.module) if node.module else package)
                for alias in node.names:
                    module = f"{base}.{alias.name}"
                    uses[name] |= {module if module in uses else base} & uses.keys()
    return uses


def circles(uses: Uses) -> Iterator[str]:
    uses = {name: used - {name} for name, used in uses.items()}
    while True:
        try:
            TopologicalSorter({name: sorted(uses[name]) for name in sorted(uses)}).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            yield "a circle: " + " uses ".join(circle)
            uses[circle[0]].remove(circle[1])
        else:
            return


def faults(root: Path) -> Iterator[str]:
    row_of = rows_of_folders(root)
    folders = {path.name for path in (root / "src").iterdir()} | set(OUTSIDE)
    if different := sorted(folders ^ row_of.keys()):
        yield f"the folders and docs/internals/architecture.md differ in {', '.join(different)}"
        return
    units: Uses = {}
    for path, used, how in c_uses(root):
        # A source file and its header count as one.
        units.setdefault(str(path.with_suffix("")), set()).add(str(used.with_suffix("")))
        own, other = folder_of(path), folder_of(used)
        offered = Path("src", other, f"{other}.h")
        if own == other:
            continue
        if row_of[other] >= row_of[own]:
            yield f"{path} {how}, which is not in an earlier row"
        elif how.startswith("includes") and used not in (offered, offered.with_name("device.h")):
            yield f"{path} {how}, which is private; use {offered}"
    yield from circles(units)
    yield from circles(python_uses(root))


if __name__ == "__main__":
    found = list(faults(Path(sys.argv[1] if sys.argv[1:] else ".").resolve()))
    sys.exit("\n".join(found) if found else 0)
