"""The arguments that both frameworks' classes take, and the state of a run with them."""

import dataclasses
import itertools
import os
from pathlib import Path
from typing import Any

from covey._arrays import integer
from covey._group import MAX_THREADS
from covey._slices import MAX_SLICES
from covey._state import State, has_begun


@dataclasses.dataclass
class Settings:
    slices: int | None
    threads: int | None
    commit_every: int
    folder: str | os.PathLike[str] | None
    _states: int = 0

    def __post_init__(self) -> None:
        if self.slices is not None:
            self.slices = integer("slices", self.slices, 1, MAX_SLICES)
        if self.threads is not None:
            self.threads = integer("threads", self.threads, 1, MAX_THREADS)
        self.commit_every = integer("commit_every", self.commit_every, 1)

    def has_begun(self) -> bool:
        return has_begun(self.folder)

    def new_state(self, **values: Any) -> State:
        """A later training with the same settings must not resume from the one before."""
        self._states += 1
        inner = f"state-{self._states}" if self._states > 1 else ""
        return State(folder=None if self.folder is None else Path(self.folder, inner), **values)


def numbered(name: str, values: list[Any]) -> dict[str, Any]:
    """Names for a state: `optimizer`, `optimizer_2` and so on."""
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return dict(zip(names, values, strict=False))
