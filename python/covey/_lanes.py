"""Which records a lane has in an epoch, and in what order.

The shards are shuffled, laid end to end, and cut into one stretch of equal bytes for each lane. A
lane reads its stretch one buffer at a time, and gives out each buffer in a shuffled order before it
reads the next. So three numbers say where it is, and any worker can go on from them.
"""

import bisect
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covey._group import signature
from covey._sampler import Order
from covey._shards import Piece, Record, Shards

# Plain text is shuffled in blocks, so that a buffer mixes many parts of it. The count bounds the
# work of planning an epoch, and the size keeps reads from becoming tiny.
BLOCKS = 16384
LEAST_BLOCK_BYTES = 4096
# A shard that cannot seek is read whole by each lane that has a piece of it. That is not worth it
# for less than this part of the shard or of the lane, whichever is smaller.
LEAST_SHARE = 16


class Position(NamedTuple):
    """Where the lane's present buffer begins, and how many of its records have been given out."""

    piece: int
    offset: int
    taken: int


START = Position(0, 0, 0)


def _blocks(shards: Shards, shuffle: bool) -> list[Piece]:
    block_bytes = max(sum(shards.sizes) // BLOCKS, LEAST_BLOCK_BYTES)
    blocks = []
    for shard, size in enumerate(shards.sizes):
        length = block_bytes if shuffle and shards.can_seek(shard) else max(size, 1)
        blocks += [Piece(shard, at, min(at + length, size)) for at in range(0, size, length)]
    return blocks


class Plan:
    """One epoch's lanes. It depends on nothing but its arguments."""

    def __init__(
        self, shards: Shards, lanes: int, buffer: int, shuffle: bool, seed: int, epoch: int
    ) -> None:
        self._shards, self._lanes, self._buffer = shards, lanes, buffer
        self._shuffle, self._seed, self.epoch = shuffle, seed, epoch
        blocks = _blocks(shards, shuffle)
        self._blocks = [blocks[place] for place in self._order(len(blocks))]
        lengths = (block.stop - block.start for block in self._blocks)
        self._starts = list(itertools.accumulate(lengths, initial=0))

    def records(self, lane: int, start: Position) -> Iterator[tuple[Record, Position]]:
        """The rest of the lane: each record, with the position after it."""
        source = (
            (number, record)
            for number, piece in enumerate(self._pieces(lane)[start.piece :], start.piece)
            for record in self._shards.read(piece, start.offset if number == start.piece else 0)
        )
        taken = start.taken
        while buffer := list(itertools.islice(source, self._buffer)):
            piece, offset = buffer[0][0], buffer[0][1].offset
            for place in self._order(len(buffer), lane, piece, offset)[taken:]:
                taken += 1
                yield buffer[place][1], Position(piece, offset, taken)
            buffer.clear()  # before the next is read, so that only one is in memory
            taken = 0

    def _order(self, count: int, *purpose: int) -> list[int]:
        order = Order(count, self._shuffle, signature(self._seed, *purpose))
        places: list[int] = order.ids(self.epoch, np.arange(count, dtype=np.int64)).tolist()
        return places

    def _cut(self, lane: int) -> int:
        """Where the lane begins, in the bytes of all blocks."""
        total = self._starts[-1]
        cut = total * lane // self._lanes
        block = bisect.bisect_right(self._starts, cut) - 1
        if cut == total or self._shards.can_seek(self._blocks[block].shard):
            return cut
        start, stop = self._starts[block : block + 2]
        least = min(stop - start, total // self._lanes) // LEAST_SHARE
        return next((edge for edge in (start, stop) if abs(cut - edge) < least), cut)

    def _pieces(self, lane: int) -> list[Piece]:
        start, stop = self._cut(lane), self._cut(lane + 1)
        first = bisect.bisect_right(self._starts, start) - 1
        pieces = []
        for number in range(first, bisect.bisect_left(self._starts, stop)):
            block = self._blocks[number]
            shift = block.start - self._starts[number]
            low, high = max(block.start, start + shift), min(block.stop, stop + shift)
            if low < high:
                pieces.append(Piece(block.shard, low, high))
        return pieces
