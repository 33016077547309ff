"""Runs benchmarks, and writes their tables into docs/performance, and the README's headlines.

A comment that names a script marks the place of each of its tables, in the order it prints them.
A `<sub>` line under a table, where there is one, gets the processor's name. A script that prints
nothing cannot run on this machine, and keeps its tables.
"""

import os
import re
import subprocess
import sys
import time

from bench.headlines import with_headlines
from bench.support.common import PYTHONPATH, ROOT, processor

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs/performance").glob("*.md"))
PLACE = re.compile(r"^<!-- bench/([\w/]+)\.py -->\n(?:\|.*\n)*(\n<sub>.*\n)?", re.MULTILINE)
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)


def all_pages() -> str:
    return "\n".join(page.read_text() for page in PAGES)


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
        if not done.stdout:
            return True
        (page,) = (page for page in PAGES if name in names_in(page.read_text()))
        page.write_text(with_tables(page.read_text(), name, done.stdout))
        README.write_text(with_headlines(README.read_text(), all_pages()))
    except (subprocess.CalledProcessError, ValueError) as error:
        print(f"bench/{name}.py: {error}", file=sys.stderr)
        return False
    return True


def main(names: list[str]) -> None:
    # A benchmark is asked for by its file's name, without the folder.
    known = {path.rpartition("/")[2]: path for path in names_in(all_pages())}
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"there is no benchmark {unknown[0]}; there are {', '.join(known)}")
    if failed := [name for name in names or known if not run(known[name])]:
        sys.exit(f"these failed, and keep their old tables: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
