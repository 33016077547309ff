"""A script's own loader as steps with slices.

A step has the batches that the script accumulates. Each batch is one slice, unless the script
asks for more.
"""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from covey._draws import generators_kept
from covey._errors import ArgumentError
from covey._frameworks import objects
from covey._frameworks.loading import Request, SliceLoader, is_indexed
from covey._frameworks.order import Orders, checksum, drawn
from covey._frameworks.settings import Settings
from covey._group import init
from covey._slices import Slicing, Step

T = TypeVar("T")
VERSION = 1  # of all that the two trainers put in a state
_PROBED_SAMPLES = 4
_SAME_ORDER = (
    "a sampler or an iterable dataset must not divide the data by rank, and must draw from the "
    "global generators or from its `generator`"
)


class Slice(NamedTuple):
    batch: int  # within the step
    samples: int  # 1 where that is not known
    share: float  # of its batch


@dataclasses.dataclass
class Work:
    """One step, as this worker has loaded it."""

    epoch: int
    first: int  # the place of its first batch in the epoch
    batches: int
    is_last: bool
    checksum: int
    slices: list[Slice]  # of all workers
    mine: list[Any] = dataclasses.field(default_factory=list)  # the samples of this worker's
    wholes: list[Any] = dataclasses.field(default_factory=list)  # each batch, or None if unwanted


class Epoch(NamedTuple):
    """The part of an epoch that is to be trained, and how."""

    number: int
    done: int  # batches
    accumulation: int
    limit: float = math.inf  # of its batches
    wants_wholes: bool = False
    is_sliced: bool = True


def _steps_of(batches: Iterator[T], epoch: Epoch) -> Iterator[tuple[int, list[T], bool]]:
    """Each step's first place, its batches, and whether it is the last."""
    first = epoch.done
    rest = itertools.islice(batches, first, None if epoch.limit == math.inf else int(epoch.limit))
    ahead = list(itertools.islice(rest, 1))
    while ahead:
        count = epoch.accumulation - first % epoch.accumulation
        taken = ahead + list(itertools.islice(rest, count))
        ahead = taken[count:]
        yield first, taken[:count], not ahead
        first += count


class Feed:
    """It belongs in the state, and an `Averager` takes it for a sampler."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self._group, self._asked = init(), settings.slices
        self._slicing = Slicing(self._group, 1, settings.threads, seed)
        self._orders = Orders()
        self._loader: SliceLoader | None = None
        self._latest = [-1, 0, 0]  # the epoch, the first batch and the checksum of a step
        self._has_warned = self._has_probed = False

    @property
    def seed(self) -> int:
        return self._slicing.seed

    def state_dict(self) -> dict[str, Any]:
        settings = {"slices": self._asked, "threads": self._slicing.threads, "seed": self.seed}
        return {"version": VERSION, **settings, "step": self._latest}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        if saved["version"] > VERSION:
            raise ArgumentError("a later Covey wrote it; upgrade to open it")
        if saved["slices"] != self._asked:
            raise ArgumentError(f"slices was {saved['slices']} and is now {self._asked}")
        self._slicing.load_state_dict({"threads": saved["threads"]})
        self._slicing.seed, self._latest = saved["seed"], saved["step"]
        self._has_probed = False

    def close(self) -> None:
        self._orders.close()
        self._loader = None

    def steps(self, source: Any, loaders: list[Any], epoch: Epoch) -> Iterator[Work]:
        """The rest of an epoch of `source`, which takes its batches from `loaders`."""
        for loader in loaders:
            self._orders.begin_epoch(loader, epoch.number)
        works = (self._by_index if is_indexed(source) else self._by_reading)(source, epoch)
        while True:
            with generators_kept():
                work = next(works, None)
            if work is None:
                return
            self._check_repeated(work)
            self._warn_of_idlers(work, is_indexed(source))
            yield work

    def begin(self, work: Work) -> Step:
        counts = [one.samples for one in work.slices]
        return self._slicing.step((work.epoch, work.first), counts, iter(work.mine))

    def own_slices(self, work: Work, step: Step) -> Iterator[tuple[Slice, Any]]:
        """As in both frameworks, each batch has the same weight, whatever its size."""
        unit = max(one.samples / one.share for one in work.slices)
        numbers = iter(self._slicing.mine(len(work.slices)))
        for samples in step:
            one = work.slices[next(numbers)]
            step.weigh(round(one.share * unit, 9))
            yield one, samples

    def results(self, work: Work, mine: list[T]) -> list[T]:
        """Collective: joins the workers' lists, which then follow the order of the slices."""
        found = objects.of_all(self._group, "the slices' results", (work.checksum, mine))
        if len({one for one, _ in found}) > 1:
            raise ArgumentError(
                f"the workers' loaders differ in batch {work.first} of epoch {work.epoch}; "
                + _SAME_ORDER
            )
        return [result for _, results in found for result in results]

    def _check_repeated(self, work: Work) -> None:
        before, self._latest = self._latest, [work.epoch, work.first, work.checksum]
        if before[:2] == self._latest[:2] and before != self._latest:
            raise ArgumentError(
                f"the run goes on at batch {work.first} of epoch {work.epoch}, and the loader gave "
                f"other samples there before; keep the data and the batch size; {_SAME_ORDER}"
            )

    def _warn_of_idlers(self, work: Work, can_cut: bool) -> None:
        group, slices = self._group, len(work.slices)
        if 0 < slices < group.workers and not (work.is_last or group.rank or self._has_warned):
            self._has_warned = True
            warnings.warn(
                f"a step has {slices} slice{'s' * (slices > 1)}, so {group.workers - slices} of "
                f"the {group.workers} workers idle; to share the work, start a new run that "
                + (f"passes slices={group.workers} or " if can_cut else "")
                + "accumulates more batches",
                RuntimeWarning,
                stacklevel=1,
            )

    def _cut(self, indices: list[Any], usual: int, accumulation: int) -> list[list[Any]]:
        """A short batch gets fewer slices and not smaller ones."""
        count = math.ceil((self._asked or 1) / accumulation)
        size = len(indices)
        count = max(1, min(count, size, count * size // max(usual, 1)))
        return [indices[size * i // count : size * (i + 1) // count] for i in range(count)]

    def _plan(self, source: Any, epoch: Epoch) -> Iterator[tuple[Work, list[Request]]]:
        batches = map(list, drawn(source.batch_sampler, self.seed, epoch.number))
        for first, taken, is_last in _steps_of(batches, epoch):
            usual = getattr(source.batch_sampler, "batch_size", None)
            cuts = [self._cut(one, usual or len(one), epoch.accumulation) for one in taken]
            places = [(i, j) for i, cut in enumerate(cuts) for j in range(len(cut))]
            places = places if epoch.is_sliced else []
            slices = [Slice(i, len(cuts[i][j]), len(cuts[i][j]) / len(taken[i])) for i, j in places]
            mine = [places[number] for number in self._slicing.mine(len(places))]
            requests = [
                Request(
                    (self.seed, epoch.number, first + batch),
                    cut,
                    [j for i, j in mine if i == batch],
                    epoch.wants_wholes,
                )
                for batch, cut in enumerate(cuts)
            ]
            yield Work(epoch.number, first, len(taken), is_last, checksum(taken), slices), requests

    def _probe(self, loader: SliceLoader, indices: list[Any]) -> None:
        """Collective, in each new group: finds workers whose datasets differ."""
        self._has_probed = True
        once, twice = loader.load_twice(indices[:_PROBED_SAMPLES])
        found = objects.of_all(self._group, "the first samples", (checksum(once), checksum(twice)))
        if any(a != b for a, b in found):
            warnings.warn(
                "the dataset or its collate function has a random generator of its own, so the "
                "model's bits will depend on the workers and the faults",
                RuntimeWarning,
                stacklevel=1,
            )
        elif len(set(found)) > 1:
            raise ArgumentError(
                "the workers have different samples at the same indices; seed the script before it "
                "makes, shuffles or splits its data, and do not divide the data by rank"
            )

    def _by_index(self, source: Any, epoch: Epoch) -> Iterator[Work]:
        if self._loader is None or self._loader.source is not source:
            self._loader = SliceLoader(source)
        plan, ahead, peek = itertools.tee(self._plan(source, epoch), 3)
        if not self._has_probed and self._group.workers > 1 and (first := next(peek, None)):
            self._probe(self._loader, first[1][0].slices[0])
        del peek
        wanted = (one for _, requests in ahead for one in requests if one.mine or one.wants_whole)
        loaded = self._loader.load(wanted)
        for work, requests in plan:
            # `tee` holds on to some items, which must not hold their samples.
            work = dataclasses.replace(work, mine=[], wholes=[])
            for request in requests:
                whole, mine = next(loaded) if request.mine or request.wants_whole else (None, [])
                work.wholes.append(whole)
                work.mine += mine
            yield work
        # A loader ends its processes when it finds that it is through.
        next(loaded, None)

    def _by_reading(self, source: Any, epoch: Epoch) -> Iterator[Work]:
        """Where samples cannot be asked for, every worker reads all batches and keeps its own."""
        for first, taken, is_last in _steps_of(drawn(source, self.seed, epoch.number), epoch):
            slices = [Slice(i, 1, 1) for i in range(len(taken) * epoch.is_sliced)]
            mine = [taken[number] for number in self._slicing.mine(len(slices))]
            # One worker needs this too, to notice that a resumed run gets other samples.
            digest = checksum(taken[0])
            yield Work(epoch.number, first, len(taken), is_last, digest, slices, mine, taken)
