"""A program that was written against a release goes on working."""

import re
from pathlib import Path

import pytest
from surface import public_names

RELEASED = Path(__file__).with_name("public_names.txt").read_text().splitlines()


def split(line):
    """A name, the parameters that have a place, and all that have a name."""
    if not re.match(r"[\w.]+\(", line):
        return line, [], set()
    name, _, rest = line.removesuffix(")").partition("(")
    placed, _, named = (part.replace(",", "").split() for part in rest.partition("*"))
    return name, placed, {*placed, *named}


def broken(released, present):
    now = {name: rest for name, *rest in map(split, present)}
    return [
        name
        for name, placed, named in map(split, released)
        if name not in now or now[name][0][: len(placed)] != placed or not named <= now[name][1]
    ]


@pytest.mark.parametrize(
    ("present", "is_broken"),
    [("f(a, b, x, *, y, c)", False), ("f(a, b, c)", False)]
    + [(line, True) for line in ["g(a, b, *, c)", "f(b, a, *, c)", "f(a, *, b, c)", "f(a, b)"]],
)
def test_what_counts_as_a_break(present, is_broken):
    assert bool(broken(["f(a, b, *, c)"], [present])) == is_broken


def test_no_released_name_is_gone_and_no_new_one_is_unlisted():
    present = public_names()
    assert broken(RELEASED, present) == []
    assert broken(present, RELEASED) == [], "if these are meant to be public, list them"
