"""Runs benchmarks, and writes their tables into docs/performance.md.

A comment that names a script marks the place of each of its tables, in the order it prints them.
"""

import re
import subprocess
import sys
import time

from common import ROOT

PAGE = ROOT / "docs" / "performance.md"
PLACE = re.compile(r"^<!-- bench/(\w+)\.py -->\n(?:\|.*\n)*", re.MULTILINE)
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)


def names_in(page: str) -> list[str]:
    return list(dict.fromkeys(PLACE.findall(page)))


def with_tables(page: str, name: str, output: str) -> str:
    tables, places = TABLE.findall(output), PLACE.findall(page).count(name)
    if len(tables) != places:
        raise ValueError(f"it printed {len(tables)} tables, and the page has places for {places}")
    mark = f"<!-- bench/{name}.py -->\n"
    return PLACE.sub(lambda place: mark + tables.pop(0) if place[1] == name else place[0], page)


def run(name: str) -> bool:
    print(f"== bench/{name}.py", flush=True)
    began = time.monotonic()
    script = [sys.executable, str(ROOT / "bench" / f"{name}.py")]
    done = subprocess.run(script, stdout=subprocess.PIPE, text=True, check=False)
    print(f"{done.stdout}({time.monotonic() - began:.0f} s)", flush=True)
    try:
        done.check_returncode()
        PAGE.write_text(with_tables(PAGE.read_text(), name, done.stdout))
    except (subprocess.CalledProcessError, ValueError) as error:
        print(f"bench/{name}.py: {error}", file=sys.stderr)
        return False
    return True


def main(names: list[str]) -> None:
    known = names_in(PAGE.read_text())
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"there is no benchmark {unknown[0]}; there are {', '.join(known)}")
    if failed := [name for name in names or known if not run(name)]:
        sys.exit(f"these failed, and keep their old tables: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
