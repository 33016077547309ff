"""The README's figures, which are cells of the tables in docs/performance."""

import re
from typing import NamedTuple

PLACE = re.compile(r"(?<=<!-- headlines -->\n).*?(?=<!-- end -->)", re.DOTALL)


class Headline(NamedTuple):
    work: str
    wording: str
    benchmark: str
    row: str  # how it begins
    column: str


HEADLINES = [
    Headline(
        "A GraphSAGE step on one core",
        "{:.1f} times as fast as tuned DGL",
        "train/train_step",
        "| Covey, 8 slices",
        "Speed against the faster DGL",
    ),
    Headline(
        "Neighbour sampling with edge ids",
        "{:.1f} times as fast as DGL's fused kernel",
        "graph/sampling",
        "| Uniform, with edge ids",
        "Ratio",
    ),
    Headline(
        "The PyG loader on one core",
        "{:.1f} times as fast as PyG's own, tuned",
        "python/loader",
        "| 1 |",
        "Covey, from a `Data` (ratio)",
    ),
    Headline(
        "From `kill -9` to the next finished step, on a small graph",
        "{:.2f} seconds",
        "elastic/recovery",
        "| `auto` | `in_place`",
        "Next step, median, s",
    ),
    Headline(
        "Speed that a PyTorch run keeps with a kill every 15 seconds",
        "{:.0f}%",
        "elastic/goodput",
        "| `covey run --engine torch` |",
        "Goodput",
    ),
]


def figure_of(headline: Headline, pages: str) -> float:
    """The last number in its cell."""
    table = pages.split(f"<!-- bench/{headline.benchmark}.py -->\n")[1].split("\n\n")[0]
    header, *rows = table.splitlines()
    (row,) = (row for row in rows if row.startswith(headline.row))
    cell = row.split("|")[header.split("|").index(f" {headline.column} ")]
    return float(re.findall(r"[\d.]+", cell)[-1])


def with_headlines(readme: str, pages: str) -> str:
    rows = [
        f"| {line.work} | {line.wording.format(figure_of(line, pages))} |\n" for line in HEADLINES
    ]
    return PLACE.sub("| Work | Result |\n| --- | --- |\n" + "".join(rows), readme)
