"""A state's predictions, as runs of rows that can be cut and joined for any worker count."""

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from covey._arrays import Array

_HEADER = struct.Struct("<4Q")


class Run(NamedTuple):
    matrix_id: int
    first: int
    values: Array  # a row of margins for each row

    @property
    def end(self) -> int:
        return self.first + len(self.values)

    def cut(self, first: int, end: int) -> "Run":
        first = max(first, self.first)
        end = max(end, first)
        return Run(self.matrix_id, first, self.values[first - self.first : end - self.first])


def unpack(piece: bytes) -> list[Run]:
    """docs/reference/formats.md has the layout."""
    runs, at = [], 0
    while at < len(piece):
        matrix_id, first, rows, outputs = _HEADER.unpack_from(piece, at)
        values = np.frombuffer(piece, "<f4", rows * outputs, at + _HEADER.size)
        runs.append(Run(matrix_id, first, values.reshape(rows, outputs)))
        at += _HEADER.size + values.nbytes
    return runs


def pack(runs: Iterable[Run]) -> bytes:
    return b"".join(
        part
        for run in runs
        for part in (_HEADER.pack(run.matrix_id, run.first, *run.values.shape), run.values.data)
    )


def join(runs: Iterable[Run]) -> tuple[Run, ...]:
    """Makes one run of those of a matrix that touch or overlap."""
    chains: list[list[Run]] = []
    for run in sorted(runs, key=lambda run: run[:2]):
        last = chains[-1][-1] if chains else None
        if last is None or last.matrix_id != run.matrix_id or last.end < run.first:
            chains.append([run])
        elif last.end < run.end:
            chains[-1].append(run.cut(last.end, run.end))
    return tuple(
        Run(*chain[0][:2], np.concatenate([run.values for run in chain])) for chain in chains
    )


def share(runs: Iterable[Run], places: Sequence[tuple[range, int]]) -> tuple[Run, ...]:
    """The runs for a worker that has these rows of matrices with so many in all. A run that ends
    where a matrix does is taken to be that one's."""
    totals = {total for _, total in places}
    cuts = [
        run.cut(rows.start, rows.stop)
        for run in runs
        for rows, total in places
        if run.end == total or run.end not in totals
    ]
    return join(run for run in cuts if len(run.values))
