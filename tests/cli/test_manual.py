"""The manual says what is so: its commands run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from driver import BUILD, ROOT, metrics
from graphs import ratings, write
from walks import WALKS, blocks, follow

from bench import headlines, page

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
INDEX = ROOT / "docs" / "README.md"


def commands(text):
    lines = "".join(blocks(text, "sh")).splitlines()
    return [line.partition(" #")[0].strip() for line in lines]


def with_this_build():
    return os.environ | {"PATH": f"{BUILD}:{Path(sys.executable).parent}:{os.environ['PATH']}"}


def test_the_readmes_commands_run(tmp_path):
    """Those of `make` and pip have their own places: .ci/run, and the tests of installing."""
    for line in filter(lambda line: not line.startswith("pip install "), commands(README)):
        is_make = line.startswith("make ")
        words = (
            ["make", "--dry-run", "-C", ROOT, line.split()[1]] if is_make else ["sh", "-c", line]
        )
        done = subprocess.run(
            words, cwd=tmp_path, env=with_this_build(), capture_output=True, text=True
        )
        assert done.returncode == 0, f"{line}\n{done.stderr}"
    assert metrics(tmp_path / "run")["test_accuracy"] > 0.6


@pytest.mark.parametrize("name", WALKS)
def test_a_walk_works_as_written(name, memory_path):
    """test_install.py follows them from a wheel, with their first commands too."""
    follow(name, memory_path, with_this_build(), install=False)


def test_the_page_on_links_gives_each_user_ten_new_films(tmp_path):
    rows = [(user[1:], movie[1:], 4.5, time) for user, movie, time in ratings(users=40)]
    write(tmp_path / "ratings.csv", "userId,movieId,rating,timestamp", rows)
    walk = commands((ROOT / "docs/how-to/links.md").read_text())
    subprocess.run(["sh", "-ec", "\n".join(walk)], cwd=tmp_path, env=with_this_build(), check=True)
    films = np.loadtxt(tmp_path / "ten-films.csv", str, delimiter=",", skiprows=1)
    assert len(walk) == 3 and len(films) == 400
    assert not {(user, movie) for user, _, movie, _ in films} & {row[:2] for row in rows}


def test_the_c_page_quotes_the_program_that_the_tests_build():
    program = (ROOT / "examples" / "mean.c").read_text()
    (shown,) = blocks((ROOT / "docs/reference/library.md").read_text(), "c")
    assert "covey_state" in shown and shown in program


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere(path):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", path.read_text()):
        name, _, anchor = link.partition("#")
        target = path.parent / name if name else path
        assert target.exists(), link
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [
                re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles
            ], link
    # A page is listed in the manual's index, or in that of its own folder.
    lists = {
        index.parent: index for index in [INDEX, path.with_name("README.md")] if index.exists()
    }
    assert path.name == "README.md" or any(
        f"]({path.relative_to(folder)})" in index.read_text() for folder, index in lists.items()
    )


def test_a_benchmark_replaces_its_own_tables_and_nothing_else():
    old = (
        "a\n<!-- bench/x.py -->\n| 1 |\n\n<!-- bench/y.py -->\n| 2 |\n\n<!-- bench/x.py -->\n\nz\n"
    )
    new = page.with_tables(old, "x", "said\n| 3 |\n| \\1 |\n\n| 4 |\n")
    assert new == old.replace("| 1 |", "| 3 |\n| \\1 |").replace("-->\n\nz", "-->\n| 4 |\n\nz")
    with pytest.raises(ValueError, match="printed 1 tables"):
        page.with_tables(old, "x", "| 3 |\n")
    names = page.names_in(page.all_pages())
    assert names and all((ROOT / "bench" / f"{name}.py").exists() for name in names)


def test_a_benchmark_names_the_processor_under_its_own_tables():
    old = "<!-- bench/x.py -->\n| 1 |\n\n<sub>a</sub>\n\n"
    old += "<!-- bench/y.py -->\n| 2 |\n\n<sub>b</sub>\n"
    new = page.with_tables(old, "x", "| 3 |\n")
    assert new == old.replace("| 1 |", "| 3 |").replace(">a<", f">{page.processor()}<")


def test_the_readmes_figures_are_those_of_the_benchmarks():
    pages = page.all_pages()
    assert headlines.with_headlines(README, pages) == README
    assert headlines.with_headlines(README, re.sub(r"\d\.\d\d \|", "9.90 |", pages)) != README
