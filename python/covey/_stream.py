"""Steps from data that is too large to index."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from covey._arrays import UINT64_MAX, checked, integer
from covey._draws import seed_generators
from covey._errors import ArgumentError, InputError
from covey._group import init
from covey._lanes import START, Plan, Position
from covey._shards import PathLike, Reader, Record, Shards
from covey._slices import MAX_SLICES, Slicing, Step


class _OpenLane(NamedTuple):
    position: Position
    rest: Iterator[tuple[Record, Position]]


class Stream:
    """Serves each record of the files `shards` once an epoch, through any change of the worker
    count. Put it in the `State`, and loop over `stream.steps()`.

    The records are read as `lanes` sequences, and each lane gives one slice of every step.
    `batch_size` counts the records of all lanes together. A lane holds at most `buffer` records,
    which it shuffles. `threads` is how many PyTorch uses; it is 1 unless given or resumed.

    A record is a line of UTF-8 text that is not blank, from a plain file or one named `*.gz`. For
    other formats, `reader(path, start)` gives a shard's records from number `start` on, counted
    from 0. A slice's batch is `collate([transform(record), ...])`, and a list by default.
    """

    def __init__(
        self,
        shards: Iterable[PathLike] | PathLike,
        batch_size: int,
        *,
        lanes: int = 8,
        shuffle: bool = True,
        buffer: int = 1000,
        seed: int = 0,
        reader: Reader | None = None,
        transform: Callable[[Any], Any] | None = None,
        collate: Callable[[list[Any]], Any] | None = None,
        threads: int | None = None,
    ) -> None:
        for name, given in [("reader", reader), ("transform", transform), ("collate", collate)]:
            if given is not None and not callable(given):
                raise TypeError(f"{name} must be a function, not {type(given).__name__}")
        self._lanes = integer("lanes", lanes, 1, MAX_SLICES)
        self._batch_size = integer("batch_size", batch_size, 1)
        if self._batch_size < self._lanes:
            raise ArgumentError(
                f"batch_size is {batch_size}, and each of the {lanes} lanes needs a record; "
                "pass a larger batch_size or fewer lanes"
            )
        self._shuffle, self._buffer = bool(shuffle), integer("buffer", buffer, 1)
        self._seed = integer("seed", seed, -(2**63), UINT64_MAX) % 2**64
        self._transform, self._collate = transform, collate
        self._group = init()
        self._shards = Shards(shards, reader)
        self._slicing = Slicing(self._group, self._lanes, threads, self._seed)
        self._plan: Plan | None = None
        self._open: dict[int, _OpenLane] = {}
        self._begin(0)

    @property
    def epoch(self) -> int:
        """From 0. It moves on when a loop over `steps()` finds that every lane has run dry."""
        return self._epoch

    def steps(self) -> Iterator[Step]:
        """Collective: the rest of the epoch. A step counts as trained when the loop has received it
        and a commit follows. If any lane cannot be read, all workers raise `InputError`."""
        while (step := self._next_step()) is not None:
            yield step
        if self._step == 0:
            raise InputError(
                f"the stream has no records, in {self._shards.paths[0]} or any other shard; "
                "check the list of shards"
            )
        self._begin(self._epoch + 1)

    def state_dict(self) -> dict[str, Any]:
        """It is the same on all workers, and has three numbers for each lane."""
        shards = {"shards": len(self._shards.paths), "bytes": sum(self._shards.sizes)}
        place = {"epoch": self._epoch, "step": self._step, "positions": self._positions.copy()}
        digest = {"digest": self._shards.digest}
        return self._settings() | shards | digest | self._slicing.state_dict() | place

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if state_dict["digest"] != self._shards.digest:
            raise ArgumentError(
                f"the shards differ in their names, order or sizes: there were "
                f"{state_dict['shards']} with {state_dict['bytes']} bytes, and there are now "
                f"{len(self._shards.paths)} with {sum(self._shards.sizes)}"
            )
        for name, value in self._settings().items():
            if state_dict[name] != value:
                raise ArgumentError(f"{name} was {state_dict[name]} and is now {value}")
        positions = checked("positions", state_dict["positions"], np.int64, self._lanes, len(START))
        integer("a lane's position", positions.min(), 0)
        epoch, step = (integer(name, state_dict[name], 0) for name in ["epoch", "step"])
        self._slicing.load_state_dict(state_dict)
        self._epoch, self._step, self._positions = epoch, step, positions.copy()

    def _settings(self) -> dict[str, Any]:
        """What a position's meaning depends on, besides the shards."""
        return {
            "lanes": self._lanes,
            "shuffle": self._shuffle,
            "buffer": self._buffer,
            "seed": self._seed,
            "reader": "absent" if self._shards.reader is None else "given",
        }

    def _begin(self, epoch: int) -> None:
        self._epoch, self._step = epoch, 0
        self._positions = np.array([START] * self._lanes, np.int64)

    def _next_step(self) -> Step | None:
        """Each worker makes the batches of its own lanes, and then all learn every lane's count and
        position. Nothing moves unless that succeeds everywhere."""
        mine = self._slicing.mine(self._lanes)
        if self._plan is None or self._plan.epoch != self._epoch:
            order = (self._buffer, self._shuffle, self._seed, self._epoch)
            self._plan, self._open = Plan(self._shards, self._lanes, *order), {}
        self._open = {lane: self._open[lane] for lane in mine if lane in self._open}
        rows = np.zeros((len(mine), 1 + len(START)), np.int64)
        batches, failure = [], None
        try:
            for row, lane in zip(rows, mine, strict=True):
                records = self._take(self._plan, lane)
                row[:] = len(records), *self._open[lane].position
                if records:
                    batches.append(self._batch(lane, records))
        except Exception as error:
            failure = error
        self._raise_everywhere(failure)
        everyones = self._group.allgather(rows)
        counts = everyones[:, 0].tolist()
        if not any(counts):
            return None
        step = self._slicing.step((self._epoch, self._step), counts, iter(batches))
        self._step, self._positions = self._step + 1, everyones[:, 1:]
        return step

    def _take(self, plan: Plan, lane: int) -> list[Record]:
        position = Position(*self._positions[lane].tolist())
        # After a restore the lane is elsewhere, and after an error it cannot go on.
        known = self._open.pop(lane, None)
        rest = known.rest if known and known.position == position else plan.records(lane, position)
        first, end = (self._batch_size * number // self._lanes for number in (lane, lane + 1))
        taken = list(itertools.islice(rest, end - first))
        if taken:
            position = taken[-1][1]
        self._open[lane] = _OpenLane(position, rest)
        return [record for record, _ in taken]

    def _batch(self, lane: int, records: list[Record]) -> Any:
        values = [self._transformed(record) for record in records]
        if self._collate is None:
            return values
        seed_generators(self._seed, self._epoch, self._step, "collate", lane)
        try:
            return self._collate(values)
        except Exception as error:
            place = self._shards.place(records[0])
            raise InputError(
                f"{place}: collate raised {error!r} on the batch that begins with this record"
            ) from error

    def _transformed(self, record: Record) -> Any:
        if self._transform is None:
            return record.value
        seed_generators(self._seed, self._epoch, "record", record.shard, record.offset)
        try:
            return self._transform(record.value)
        except Exception as error:
            raise InputError(f"{self._shards.place(record)}: transform raised {error!r}") from error

    def _raise_everywhere(self, failure: Exception | None) -> None:
        """Collective. It also finds workers that differ in their shards or their settings."""
        text = "" if failure is None else str(failure) or repr(failure)
        message = np.frombuffer(text.encode(errors="backslashreplace"), np.uint8)
        shared = {"shards": self._shards.digest, "batch_size": self._batch_size} | self._settings()
        call = ("Stream.steps", self._epoch, self._step, shared)
        lengths = self._group._match(*call, count=len(message))
        if lengths.any():
            first = self._group.allgather(message)[: lengths[lengths > 0][0]]
            raise InputError(first.tobytes().decode()) from (failure and failure.__cause__)
