"""The arguments that both frameworks' classes take, and the state of a run with them."""

import dataclasses
import itertools
import os
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from covey._arrays import integer
from covey._group import MAX_THREADS
from covey._slices import MAX_SLICES
from covey._state import State, has_begun, run

_ended: Counter[Path | None] = Counter()  # trainings, by folder


@dataclasses.dataclass
class Settings:
    slices: int | None
    threads: int | None
    commit_every: int
    folder: str | os.PathLike[str] | None

    def __post_init__(self) -> None:
        if self.slices is not None:
            self.slices = integer("slices", self.slices, 1, MAX_SLICES)
        if self.threads is not None:
            self.threads = integer("threads", self.threads, 1, MAX_THREADS)
        self.commit_every = integer("commit_every", self.commit_every, 1)

    def has_begun(self) -> bool:
        return has_begun(self.folder)

    def train(self, body: Callable[[State], None], **values: Any) -> None:
        """Runs `body` with a state of these values. Once it has ended, the next training in the
        same folder gets a state of its own."""
        folder = None if self.folder is None else Path(self.folder).resolve()
        inner = f"state-{_ended[folder] + 1}" if _ended[folder] else ""
        run(body)(State(folder=folder and folder / inner, **values))
        _ended[folder] += 1


def has_trained() -> bool:
    """Whether this process has been through a training."""
    return bool(_ended)


def numbered(name: str, values: list[Any]) -> dict[str, Any]:
    """Names for a state: `optimizer`, `optimizer_2` and so on."""
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return dict(zip(names, values, strict=False))
