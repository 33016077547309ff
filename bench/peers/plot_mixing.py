"""Draws the curves that mixing.py measured."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure


def main(source: str, picture: str) -> None:
    measured = json.loads(Path(source).read_text())
    target = measured["target"]
    first = next(iter(measured["links"]))
    panels = [(first, 0, "steps"), *((link, 1, f"seconds, {link}") for link in measured["links"])]
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    for axes, (link, column, label) in zip(figure.subplots(1, 3, sharey=True), panels, strict=True):
        for way, points in measured["links"][link].items():
            axes.plot(
                [point[column] for point in points],
                [point[2] for point in points],
                label=way.strip("`"),
            )
        axes.axhline(target, color="grey", linestyle=":", label="target")
        axes.set(xlabel=label, ylim=(0.96 * target, 1.2 * target))
    figure.axes[0].set_ylabel("test loss")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(picture, dpi=90)
    print(json.dumps(picture))


if __name__ == "__main__":
    main(*sys.argv[1:])
