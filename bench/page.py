"""Runs benchmarks, and writes their tables into docs/performance/README.md.

A comment that names a script marks the place of each of its tables, in the order it prints them.
A `<sub>` line under a table, where there is one, gets the processor's name.
"""

import os
import re
import subprocess
import sys
import time

from bench.support.common import PYTHONPATH, ROOT, processor

PAGE = ROOT / "docs/performance/README.md"
PLACE = re.compile(r"^<!-- bench/([\w/]+)\.py -->\n(?:\|.*\n)*(\n<sub>.*\n)?", re.MULTILINE)
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)


def names_in(page: str) -> list[str]:
    return [place[1] for place in PLACE.finditer(page)]


def with_tables(page: str, name: str, output: str) -> str:
    tables, places = TABLE.findall(output), names_in(page).count(name)
    if len(tables) != places:
        raise ValueError(f"it printed {len(tables)} tables, and the page has places for {places}")

    def fill(place: re.Match[str]) -> str:
        if place[1] != name:
            return place[0]
        caption = f"\n<sub>{processor()}</sub>\n" if place[2] else ""
        return f"<!-- bench/{name}.py -->\n{tables.pop(0)}{caption}"

    return PLACE.sub(fill, page)


def run(name: str) -> bool:
    print(f"== bench/{name}.py", flush=True)
    began = time.monotonic()
    script = [sys.executable, "-m", f"bench.{name.replace('/', '.')}"]
    env = os.environ | {"PYTHONPATH": PYTHONPATH}
    done = subprocess.run(script, env=env, stdout=subprocess.PIPE, text=True, check=False)
    print(f"{done.stdout}({time.monotonic() - began:.0f} s)", flush=True)
    try:
        done.check_returncode()
        PAGE.write_text(with_tables(PAGE.read_text(), name, done.stdout))
    except (subprocess.CalledProcessError, ValueError) as error:
        print(f"bench/{name}.py: {error}", file=sys.stderr)
        return False
    return True


def main(names: list[str]) -> None:
    # A benchmark is asked for by its file's name, without the folder.
    known = {path.rpartition("/")[2]: path for path in names_in(PAGE.read_text())}
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"there is no benchmark {unknown[0]}; there are {', '.join(known)}")
    if failed := [name for name in names or known if not run(known[name])]:
        sys.exit(f"these failed, and keep their old tables: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
