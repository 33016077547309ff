"""Steps that are cut into a fixed number of slices.

What a slice computes must not depend on the worker that computes it. So each slice gets random
draws of its own and the same number of threads, and whoever adds up its results is told when it
begins and ends.
"""

import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from covey._arrays import integer
from covey._draws import seed_generators
from covey._errors import ArgumentError
from covey._group import MAX_THREADS, Group
from covey._native import c

MAX_SLICES = 65536


class Listener(Protocol):
    def begin_step(self, step: "Step") -> None: ...
    def begin_slice(self, step: "Step") -> None: ...
    def end_slice(self, step: "Step") -> None: ...
    def end_step(self, step: "Step") -> None: ...


class Step:
    """One step's global batch. A loop over it gives this worker's slices, which may be none."""

    def __init__(
        self,
        slicing: "Slicing",
        position: tuple[int, ...],
        counts: Sequence[int],
        batches: Iterator[Any],
    ) -> None:
        self._slicing, self._position, self._counts = slicing, position, counts
        self._batches = batches
        # Weights are relative to a usual slice, so that most are 1 and need no multiplying.
        self._unit = max([1, *counts])
        self._mine = slicing.mine(len(counts))
        self._left = iter(self._mine)
        self._slice: int | None = None  # the one that the loop is in
        self._weights: dict[int, float] = {}
        self._is_over = self._is_averaged = self._has_gradients = False

    def __len__(self) -> int:
        """This worker's slices."""
        return sum(self._counts[number] > 0 for number in self._mine)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        self._end_slice()
        for number in self._left:
            if self._counts[number] == 0:
                # An empty slice counts in the sum but is not served, since few models accept an
                # empty batch.
                self._begin_slice(number)
                self._end_slice()
                continue
            # After a loss, the step is taken again from its start.
            self._slicing.group._notice_loss()
            # What the loading draws, if it is in this process, must not shift the model's draws.
            self._seed("loading", number)
            batch = next(self._batches)
            self._seed("slice", number)
            self._begin_slice(number)
            return batch
        self._finish()
        raise StopIteration

    def weigh(self, count: float) -> None:
        """Says what the present slice's loss is a mean over, such as its tokens, if that is not its
        samples. Call it in every slice, before `backward`."""
        if self._slice is None:
            raise ArgumentError("weigh belongs inside the loop over the step's slices")
        if not 0 <= float(count) < float("inf"):
            raise ArgumentError(f"count is {float(count)}, and must be 0 or more")
        self._weights[self._slice] = float(count) / self._unit

    def _seed(self, *purpose: int | str) -> None:
        seed_generators(self._slicing.seed, *self._position, *purpose)

    def _begin_slice(self, number: int) -> None:
        self._slice = number
        self._weights[number] = self._counts[number] / self._unit
        for listener in self._slicing.listeners():
            listener.begin_slice(self)

    def _end_slice(self) -> None:
        if self._slice is None:
            return
        for listener in self._slicing.listeners():
            listener.end_slice(self)
        self._slice = None
        c.py_report_progress()

    def _finish(self) -> None:
        """Afterwards all workers draw the same numbers, whichever slices they have had."""
        if self._is_over:
            return
        self._end_slice()
        if next(self._left, None) is not None:
            raise ArgumentError(
                "the loop over a step's slices was left early; each must be trained"
            )
        self._is_over = True
        self._seed("after")
        for listener in self._slicing.listeners():
            listener.end_step(self)
        for serve in list(self._slicing.group._after_slices):
            serve()


class Slicing:
    """How a sampler, a loader or a stream cuts its steps. It belongs to that one's state."""

    def __init__(self, group: Group, slices: int, threads: int | None, seed: int) -> None:
        self.group, self.seed = group, seed
        group._must_repeat = True
        self.slices = integer("slices", slices, 1, MAX_SLICES)
        self._are_threads_given = threads is not None
        self.threads = 1 if threads is None else integer("threads", threads, 1, MAX_THREADS)
        self.latest: Step | None = None
        self.restores = 0
        self._listeners: list[weakref.ref[Listener]] = []
        self._fix_threads()

    def listen(self, listener: Listener) -> None:
        self._listeners.append(weakref.ref(listener))

    def listeners(self) -> list[Listener]:
        return [found for known in self._listeners if (found := known()) is not None]

    def mine(self, slices: int) -> range:
        """This worker's slices of a step that has so many, dealt as by covey_group_slices."""
        rank, workers = self.group.rank, self.group.workers
        return range(slices * rank // workers, slices * (rank + 1) // workers)

    def step(
        self, position: tuple[int, ...], counts: Sequence[int], batches: Iterator[Any]
    ) -> Step:
        """`position` names the step within the run, in Python's own integers. `counts` has the
        samples of each of its slices, of all workers; there may be fewer than `self.slices`, and
        a count may be 0. `batches` gives a batch for each of `mine` that has samples."""
        before = self.latest
        if before and before._has_gradients and not before._is_averaged:
            self.latest = None
            raise ArgumentError(
                "the step before has gradients and no average(); to accumulate over more samples, "
                "use a larger batch with more slices"
            )
        self._fix_threads()
        self.latest = self.group._step = Step(self, position, counts, batches)
        self.latest._seed("before")
        for listener in self.listeners():
            listener.begin_step(self.latest)
        return self.latest

    def state_dict(self) -> dict[str, int]:
        return {"slices": self.slices, "threads": self.threads}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """A state that was saved without slices takes the present number of them."""
        for name in ["slices", *["threads"] * self._are_threads_given]:
            if saved.get(name, getattr(self, name)) != getattr(self, name):
                raise ArgumentError(f"{name} was {saved[name]} and is now {getattr(self, name)}")
        self.threads = integer("threads", saved.get("threads", self.threads), 1, MAX_THREADS)
        self.latest = self.group._step = None
        self.restores += 1
        self._fix_threads()

    def _fix_threads(self) -> None:
        """PyTorch's sums round differently on another number of threads."""
        torch = sys.modules.get("torch")
        if torch and torch.get_num_threads() != self.threads:
            torch.set_num_threads(self.threads)
